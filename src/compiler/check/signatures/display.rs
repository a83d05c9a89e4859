//! Signatures as text, for the reference and for editors.

use super::{ArgKind, CallTyping, ResultKind, Signature};

impl Signature {
    /// The call with its default arguments, such as `indent(width=4)`.
    pub fn usage(&self) -> String {
        let params = self.params.iter().filter(|param| param.kind != ArgKind::Clock);
        let params: Vec<_> = params
            .map(|p| p.default.map_or(p.name.to_owned(), |default| format!("{}={default}", p.name)))
            .collect();
        if params.is_empty() {
            self.name().to_owned()
        } else {
            format!("{}({})", self.name(), params.join(", "))
        }
    }

    /// The subject type and the result type of each overload, in Markdown.
    pub fn signatures(&self) -> String {
        match self.typing {
            CallTyping::Special(_, signature) => format!("`{signature}`"),
            CallTyping::Overloads(overloads) => {
                let form = |(from, to): &(ArgKind, ResultKind)| {
                    format!("`{} → {}`", subject_text(*from), result_text(*from, *to))
                };
                overloads.iter().map(form).collect::<Vec<_>>().join(", ")
            }
        }
    }
}

fn subject_text(kind: ArgKind) -> String {
    match kind {
        ArgKind::List(ArgKind::List(_)) => "list<list<T>>".to_owned(),
        ArgKind::List(_) => "list<T>".to_owned(),
        ArgKind::Map => "map<T>".to_owned(),
        ArgKind::Any | ArgKind::Data => "T".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

fn result_text(kind: ArgKind, returns: ResultKind) -> String {
    let written = match returns {
        ResultKind::Same => return subject_text(kind),
        ResultKind::Strings | ResultKind::Keys => "list<string>",
        ResultKind::Items | ResultKind::InnerItems | ResultKind::Values => "list<T>",
        ResultKind::Item => "T",
        ResultKind::Total => "number",
        ResultKind::Batches => "list<list<T>>",
        ResultKind::Groups => "map<list<T>>",
        ResultKind::Pairs => "list<(string, T)>",
        ResultKind::String
        | ResultKind::Int
        | ResultKind::Float
        | ResultKind::Bool
        | ResultKind::Timestamp => {
            return format!("{returns:?}").to_lowercase();
        }
    };
    written.to_owned()
}
