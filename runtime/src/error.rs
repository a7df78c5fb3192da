//! The error that ends a call.

use std::fmt::{self, Display};
use std::io::{self, Write};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed: a code for programs, and a message that names the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    pub code: Code,
    #[serde(default)]
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub errno: Option<i32>,
}

macro_rules! codes {
    ($($(#[doc = $doc:literal])+ $variant:ident $name:ident,)+) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        #[non_exhaustive]
        pub enum Code {
            $($(#[doc = $doc])+ $variant,)+
            /// A code from a plugin or a later version.
            Other(String),
        }

        impl Code {
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => stringify!($name),)+
                    Self::Other(name) => name,
                }
            }
        }

        impl From<String> for Code {
            fn from(name: String) -> Self {
                match name.as_str() {
                    $(stringify!($name) => Self::$variant,)+
                    _ => Self::Other(name),
                }
            }
        }

        impl Error {
            $($(#[doc = $doc])+
            pub fn $name(message: impl Into<String>) -> Self {
                Self::new(Code::$variant, message)
            })+
        }
    };
}

codes! {
    /// A wrong token, or something outside the grant.
    Denied denied,
    /// Bad arguments.
    Invalid invalid,
    /// The resource is not there.
    NotFound not_found,
    /// The resource is there already.
    Exists exists,
    /// The resource is not in the state that the call requires.
    Conflict conflict,
    /// The system refused, for the reason in `errno`.
    Io io,
    /// Past a limit of size.
    TooLarge too_large,
    /// Past a limit of rate or count.
    Busy busy,
    /// The deadline passed. The call may have taken effect.
    Timeout timeout,
    /// The caller gave up. The call may have taken effect.
    Cancelled cancelled,
    /// Nothing can serve the call now. It did not run.
    Unavailable unavailable,
    /// The driver or the connection was lost during the call. It may have taken effect.
    Interrupted interrupted,
    /// No call has this name.
    UnknownCall unknown_call,
    /// A bug in agentsd.
    Internal internal,
    /// A draining driver hands the call to its successor. Agents never see this.
    Moved moved,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let errno = (code == Code::Denied).then_some(Errno::ACCESS.raw_os_error());
        Self { code, message: message.into(), errno }
    }

    /// Writes it to a driver's log. Unlike `eprintln!`, this does not panic when the daemon has gone.
    pub fn log(&self, about: &str) {
        let _ = writeln!(io::stderr(), "{about}: {}", self.message);
    }

    /// A failed system call. `doing` names the step and its object, as in "cannot read a.txt".
    pub fn from_io(doing: impl Display, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let code = match cause.kind() {
            io::ErrorKind::NotFound => Code::NotFound,
            io::ErrorKind::AlreadyExists => Code::Exists,
            _ => Code::Io,
        };
        Self { code, message: format!("{doing}: {cause}"), errno: cause.raw_os_error() }
    }

    #[must_use]
    pub fn with_errno(self, errno: Errno) -> Self {
        Self { errno: Some(errno.raw_os_error()), ..self }
    }
}

impl From<Code> for String {
    fn from(code: Code) -> Self {
        code.as_str().to_owned()
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
