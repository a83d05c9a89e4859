//! Errors on their way to JavaScript.

use std::fmt::Display;

use promptplan::{Error, ErrorKind, Severity};
use serde_json::{Value, json};

use crate::host::Thrown;

pub enum Failure {
    Core(Error),
    Own(ErrorKind, String),
}

impl Failure {
    pub fn data(cause: impl Display) -> Failure {
        Failure::Own(ErrorKind::Data, cause.to_string())
    }

    pub fn setup(cause: impl Display) -> Failure {
        Failure::Own(ErrorKind::Setup, cause.to_string())
    }

    pub fn to_json(&self) -> Value {
        match self {
            Failure::Own(kind, message) => json!({"kind": format!("{kind:?}"), "message": message}),
            Failure::Core(error) => {
                let mut causes =
                    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
                json!({
                    "kind": format!("{:?}", error.kind()),
                    "message": message(error),
                    "diagnostics": error.diagnostics(),
                    "thrown": causes.find_map(|cause| cause.downcast_ref::<Thrown>()).map(|thrown| thrown.id),
                })
            }
        }
    }
}

/// A project's mistakes are shown as the command shows them, underlined and with their help.
fn message(error: &Error) -> String {
    let mistakes = error.diagnostics().iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
    let underlined: Vec<_> = mistakes.map(ToString::to_string).collect();
    if underlined.is_empty() { error.to_string() } else { underlined.join("\n").trim_end().to_owned() }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Core(error)
    }
}

/// A function that returns at once throws an error whose message is the failure's JSON.
impl From<Failure> for napi::Error {
    fn from(failure: Failure) -> napi::Error {
        napi::Error::from_reason(failure.to_json().to_string())
    }
}
