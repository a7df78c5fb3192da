//! Assembles a seccomp program.
//!
//! seccompiler's own compiler spends five instructions on each call, knows one refusal, and lets x32
//! numbers through. The kernel's work to install a filter grows with its length, so this one spends
//! one, and every verdict is a jump to the program's end.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_long,
};
use seccompiler::{BpfProgram, sock_filter};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// x32 calls come under x86_64's name, with numbers from here on.
const FIRST_FOREIGN_NUMBER: u32 = 0x4000_0000;

// Offsets into `struct seccomp_data`.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

#[derive(Clone, Copy)]
pub enum Verdict {
    Allow,
    /// EPERM.
    Refuse,
    /// ENOSYS, on which a program falls back to an older call.
    Missing,
    Kill,
}

/// A test of an argument, counted from 0. It sees the low 32 bits, as the kernel does for an `int`.
#[derive(Clone, Copy)]
pub enum Test {
    Is(u32, u32),
    HasAnyOf(u32, u32),
    /// The bits of this mask have this value.
    Masked(u32, u32, u32),
}

/// Allows whatever it is not told about. The first word on a call is the one that counts.
pub struct Program(Vec<Step>);

struct Step {
    code: u32,
    operand: u32,
    then: Jump,
    otherwise: Jump,
}

#[derive(Clone, Copy)]
enum Jump {
    Over(usize),
    To(Verdict),
}

const NEXT: Jump = Jump::Over(0);
/// In the order of [`Verdict`].
const RETURNS: [u32; 4] = [
    libc::SECCOMP_RET_ALLOW,
    libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
    libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
    libc::SECCOMP_RET_KILL_PROCESS,
];

impl Program {
    pub fn new() -> Self {
        Self(vec![
            load(ARCHITECTURE_AT),
            compare(BPF_JEQ, ARCHITECTURE, NEXT, Jump::To(Verdict::Kill)),
            load(NUMBER_AT),
            compare(BPF_JGE, FIRST_FOREIGN_NUMBER, Jump::To(Verdict::Missing), NEXT),
        ])
    }

    pub fn always(&mut self, calls: &[c_long], verdict: Verdict) {
        let step = |&call| compare(BPF_JEQ, narrow(call), Jump::To(verdict), NEXT);
        self.0.extend(calls.iter().map(step));
    }

    /// The first case whose test holds decides on `call`. There must be at least one.
    pub fn depending(&mut self, call: c_long, cases: &[(Test, Verdict)], otherwise: Verdict) {
        let (mut steps, mut loaded) = (Vec::new(), None);
        for (index, &(test, verdict)) in cases.iter().enumerate() {
            let (comparison, argument, operand) = match test {
                Test::Is(argument, value) => (BPF_JEQ, argument, value),
                Test::HasAnyOf(argument, bits) => (BPF_JSET, argument, bits),
                Test::Masked(argument, _, value) => (BPF_JEQ, argument, value),
            };
            if loaded.replace(argument) != Some(argument) {
                steps.push(load(ARGUMENTS_AT + 8 * argument));
            }
            if let Test::Masked(_, mask, _) = test {
                steps.push(plain(BPF_ALU | BPF_AND, mask));
                loaded = None;
            }
            let failed = if index + 1 == cases.len() { Jump::To(otherwise) } else { NEXT };
            steps.push(compare(comparison, operand, Jump::To(verdict), failed));
        }
        self.0.push(compare(BPF_JEQ, narrow(call), NEXT, Jump::Over(steps.len())));
        self.0.append(&mut steps);
    }

    pub fn assemble(self) -> BpfProgram {
        let end = self.0.len();
        let steps = self.0.into_iter().enumerate().map(|(index, step)| {
            let distance = |jump| match jump {
                Jump::Over(steps) => narrow(steps),
                Jump::To(verdict) => narrow(end + verdict as usize - index - 1),
            };
            let (jt, jf) = (distance(step.then), distance(step.otherwise));
            sock_filter { code: narrow(step.code), jt, jf, k: step.operand }
        });
        let returns = RETURNS.map(|k| sock_filter { code: narrow(BPF_RET), jt: 0, jf: 0, k });
        steps.chain(returns).collect()
    }
}

fn load(offset: u32) -> Step {
    plain(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn plain(code: u32, operand: u32) -> Step {
    Step { code, operand, then: NEXT, otherwise: NEXT }
}

fn compare(comparison: u32, operand: u32, then: Jump, otherwise: Jump) -> Step {
    Step { code: BPF_JMP | comparison, operand, then, otherwise }
}

/// Programs are made of constants, so no input can make this fail.
pub fn narrow<T>(number: impl TryInto<T>) -> T {
    number.try_into().ok().expect("it fits its field of a BPF instruction")
}
