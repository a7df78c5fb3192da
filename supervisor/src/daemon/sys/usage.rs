//! The memory and processor time of the daemon's processes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Processor time is counted in ticks of 10 ms, so a shorter span would give only noise.
const SHORTEST_SPAN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Usage(Mutex<HashMap<u32, Sample>>);

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    cpu_ms: u64,
    percent: f64,
}

impl Usage {
    /// For each process, its resident bytes, and its percent of one core since the look before this
    /// one, or else since it began. Blocks.
    pub fn sample(&self, pids: impl Iterator<Item = u32>) -> HashMap<u32, (u64, f64)> {
        let pids: Vec<Pid> = pids.map(Pid::from_u32).collect();
        let Ok(mut system) = System::new() else { return HashMap::new() };
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, wanted);

        let mut samples = self.0.lock();
        let (before, now) = (std::mem::take(&mut *samples), Instant::now());
        let usage = system.processes().iter().map(|(pid, process)| {
            let cpu_ms = process.accumulated_cpu_time();
            let over = |ms: u64, span: Duration| Sample {
                at: now,
                cpu_ms,
                percent: (ms as f64 / span.as_secs_f64()).round() / 10.0,
            };
            let sample = match before.get(&pid.as_u32()) {
                Some(last) if now < last.at + SHORTEST_SPAN => *last,
                Some(last) => over(cpu_ms.saturating_sub(last.cpu_ms), now - last.at),
                None => over(cpu_ms, Duration::from_secs(process.run_time().max(1))),
            };
            samples.insert(pid.as_u32(), sample);
            (pid.as_u32(), (process.memory(), sample.percent))
        });
        usage.collect()
    }
}
