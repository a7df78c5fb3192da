//! What can go wrong between the driver and the server.

use agentsd_runtime::{Code, Error};
use x11rb::errors::{ConnectionError, ReplyError};

pub type Outcome<T> = Result<T, Fault>;

pub enum Fault {
    Lost(ConnectionError),
    Failed(Error),
}

impl Fault {
    pub fn before_any_effect(self) -> Error {
        match self {
            Self::Lost(cause) => Error::unavailable(format!("lost the X server: {cause}")),
            Self::Failed(error) => error,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Lost(cause) => Self::interrupted(format!(
                "lost the X server during the call ({cause}); it may have taken effect"
            )),
            Fault::Failed(error) => error,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<ConnectionError> for Fault {
    fn from(cause: ConnectionError) -> Self {
        Self::Lost(cause)
    }
}

impl From<ReplyError> for Fault {
    fn from(cause: ReplyError) -> Self {
        match cause {
            ReplyError::ConnectionError(cause) => Self::Lost(cause),
            ReplyError::X11Error(error) => {
                let (request, kind) = (error.request_name.unwrap_or("a request"), error.error_kind);
                Error::new(Code::Io, format!("the X server refused {request} ({kind:?})")).into()
            }
        }
    }
}
