use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// Any error that a host's function returns.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An error from promptplan. The `Display` form names the file or the value at fault, and the cause.
#[derive(Clone)]
pub struct Error(Box<ErrorData>);

/// The fields of an [`Error`], boxed to keep every `Result` small.
#[derive(Clone)]
struct ErrorData {
    kind: ErrorKind,
    message: String,
    names_section: bool,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    details: Option<Arc<dyn Any + Send + Sync>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The project does not compile.
    Compile,
    /// A built plan is unreadable, damaged or too new.
    Plan,
    /// A new plan would break the running host, so the old one stays.
    Incompatible,
    /// The engine was set up wrongly, or lacks a feature that the project needs.
    Setup,
    /// The project has no such prompt, source or event.
    NotFound,
    /// The data given is missing something, or does not match its types.
    Data,
    /// A source failed, and its `on-error` is `fail`.
    Source,
    /// A template failed on this data.
    Render,
    /// Text that must be included does not fit its size or the budget.
    Budget,
    /// The provider would not accept this request.
    Target,
    /// A model could not be reached, refused, or gave an unusable answer.
    Model,
    /// The shared cache could not be reached.
    Cache,
    /// The ledger's file is damaged, too new, not a ledger, or cannot be written.
    Ledger,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(ErrorData { kind, message, names_section: false, cause: None, details: None }))
    }

    pub(crate) fn data(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Data, message)
    }

    pub(crate) fn render(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Render, message)
    }

    /// An error that a host's function returned.
    pub(crate) fn from_host(kind: ErrorKind, cause: BoxError) -> Error {
        let chain = std::iter::successors(Some(&*cause as &dyn std::error::Error), |error| error.source());
        let message = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let mut error = Error::new(kind, message);
        error.0.cause = Some(cause.into());
        error
    }

    /// A failure of the host's clock or token counter, which `hook` names.
    pub(crate) fn from_hook(hook: &str, cause: BoxError) -> Error {
        let error = Error::from_host(ErrorKind::Setup, cause);
        let message = format!("{error} (in the host's {hook})");
        error.with_message(message)
    }

    /// Changes the error's kind, and puts `context` before its message.
    pub(crate) fn with_context(mut self, kind: ErrorKind, context: impl fmt::Display) -> Error {
        self.0.kind = kind;
        self.0.message = format!("{context}: {self}");
        self
    }

    pub(crate) fn with_message(mut self, message: String) -> Error {
        self.0.message = message;
        self
    }

    /// Adds the name of the section that failed, unless a section inside it is already named.
    pub(crate) fn in_section(mut self, section: impl FnOnce() -> String) -> Error {
        match self.kind() {
            kind @ (ErrorKind::Render | ErrorKind::Budget) if !self.0.names_section => {
                self.0.names_section = true;
                self.with_context(kind, section())
            }
            _ => self,
        }
    }

    /// The error's kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Attaches a higher layer's data, such as the compiler's diagnostics.
    pub(crate) fn with_details(mut self, details: impl Any + Send + Sync) -> Error {
        self.0.details = Some(Arc::new(details));
        self
    }

    pub(crate) fn details<T: Any>(&self) -> Option<&T> {
        self.0.details.as_ref()?.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Prints the message rather than the fields, since `main` and `unwrap` show this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}
