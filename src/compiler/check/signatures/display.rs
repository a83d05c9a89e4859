//! How a filter is shown to people, in the reference and in an editor.

use super::{Gives, Signature, Takes, Typing};

impl Signature {
    /// Such as `indent(width=4)`.
    pub fn usage(&self) -> String {
        let params = self.params.iter().filter(|param| param.takes != Takes::Clock);
        let params: Vec<_> = params
            .map(|p| p.default.map_or(p.name.to_owned(), |default| format!("{}={default}", p.name)))
            .collect();
        if params.is_empty() {
            self.name().to_owned()
        } else {
            format!("{}({})", self.name(), params.join(", "))
        }
    }

    /// What it gives for what it takes, in Markdown.
    pub fn signatures(&self) -> String {
        match self.typing {
            Typing::Rule(_, signature) => format!("`{signature}`"),
            Typing::Forms(forms) => {
                let form =
                    |(from, to): &(Takes, Gives)| format!("`{} → {}`", taken(*from), given(*from, *to));
                forms.iter().map(form).collect::<Vec<_>>().join(", ")
            }
        }
    }
}

fn taken(takes: Takes) -> String {
    match takes {
        Takes::List(Takes::List(_)) => "list<list<T>>".to_owned(),
        Takes::List(_) => "list<T>".to_owned(),
        Takes::Map => "map<T>".to_owned(),
        Takes::Any | Takes::Data => "T".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

fn given(takes: Takes, gives: Gives) -> String {
    let written = match gives {
        Gives::Same => return taken(takes),
        Gives::Strings | Gives::Keys => "list<string>",
        Gives::Items | Gives::InnerItems | Gives::Values => "list<T>",
        Gives::Item => "T",
        Gives::Total => "number",
        Gives::Batches => "list<list<T>>",
        Gives::Groups => "map<list<T>>",
        Gives::Pairs => "list<(string, T)>",
        Gives::String | Gives::Int | Gives::Float | Gives::Bool => {
            return format!("{gives:?}").to_lowercase();
        }
    };
    written.to_owned()
}
