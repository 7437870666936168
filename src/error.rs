//! The one error type, whose kind tells a caller what can be done about it.

use std::fmt::Display;

/// A result whose error is gvae's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller's mistake: shapes that do not fit, an option out of range, a gradient that does not exist.
    Usage,
    /// One image cannot be decoded or scored. Others still can.
    Image,
    /// A collection, a data set or a folder of results does not serve.
    Data,
    /// A file of weights is damaged, foreign, or from a later version.
    Model,
    /// The system refused to read or write.
    Io(std::io::ErrorKind),
    /// A download failed, or gave another file.
    Download,
    /// There is no such adapter, or it lacks what was asked of it.
    Adapter,
    /// The work is over a limit, or the device is out of memory.
    TooLarge,
    /// A plan did not compile or did not finish. That plan is of no more use, but its device is.
    Plan,
    /// The device is gone. Open it again.
    DeviceLost,
    /// The device and the reference disagree, or a gradient and its finite differences.
    WrongResult,
    /// Training gave no sound model.
    Diverged,
    /// The work was told to stop.
    Interrupted,
}

/// A kind, and a message that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of a caller's own, such as the one that stops a training.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), error)
    }
}

/// Says what was being done when an error came. Its kind stays.
pub(crate) trait Context<T>: Sized {
    fn with_context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;

    fn context(self, doing: impl Display) -> Result<T> {
        self.with_context(|| doing)
    }
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn with_context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(Into::into).map_err(|error: Error| Error::new(error.kind, format_args!("{}: {error}", doing())))
    }
}

/// Gives any error a kind.
pub(crate) trait WithKind<T> {
    fn with_kind(self, kind: ErrorKind) -> Result<T>;
}

impl<T, E: Display> WithKind<T> for Result<T, E> {
    fn with_kind(self, kind: ErrorKind) -> Result<T> {
        self.map_err(|error| Error::new(kind, error))
    }
}

/// An [`Error`], from a kind and the arguments of `format!`.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::error::bail!($($error)+),
        }
    };
}

pub(crate) use bail;
pub(crate) use ensure;
pub(crate) use error;
