//! Errors as JSON, each with its status.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::runtime::error::{Error, ErrorKind};

/// Why a request was not carried out.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(super) struct Refusal {
    pub code: Code,
    /// For people. It may quote the request's data.
    pub message: String,
}

/// A stable name for a kind of error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ErrorCode")]
pub(super) enum Code {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Timeout,
    RunConflict,
    TooLarge,
    Data,
    Render,
    Budget,
    Target,
    TooManyRuns,
    Internal,
    Source,
    Cache,
    Ledger,
}

/// The body of every answer that is not a success.
#[derive(Serialize, JsonSchema)]
pub(super) struct Failure {
    error: Refusal,
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Code::BadRequest => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Code::Timeout => StatusCode::REQUEST_TIMEOUT,
            Code::RunConflict => StatusCode::CONFLICT,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Data | Code::Render | Code::Budget | Code::Target => StatusCode::UNPROCESSABLE_ENTITY,
            Code::TooManyRuns => StatusCode::TOO_MANY_REQUESTS,
            Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Code::Source => StatusCode::BAD_GATEWAY,
            Code::Cache | Code::Ledger => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The name used in JSON, such as `not-found`.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Refusal {
        Refusal { code, message: message.into() }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        let code = match error.kind() {
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::Data => Code::Data,
            ErrorKind::Render => Code::Render,
            ErrorKind::Budget => Code::Budget,
            ErrorKind::Target => Code::Target,
            ErrorKind::Source | ErrorKind::Model => Code::Source,
            ErrorKind::Cache => Code::Cache,
            ErrorKind::Ledger => Code::Ledger,
            ErrorKind::Compile | ErrorKind::Plan | ErrorKind::Incompatible | ErrorKind::Setup => {
                Code::Internal
            }
        };
        Refusal::new(code, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = self.code;
        let mut response = (code.status(), json(&Failure { error: self })).into_response();
        response.extensions_mut().insert(code);
        if code == Code::Unauthorized {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if code == Code::TooManyRuns {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

pub(super) fn json(value: &impl Serialize) -> Response {
    // Serialising plain data with string keys cannot fail.
    ([(CONTENT_TYPE, "application/json")], serde_json::to_vec(value).unwrap_or_default()).into_response()
}
