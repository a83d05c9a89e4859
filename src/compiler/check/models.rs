//! Model declarations, and the choice of a prompt's token counter.

use std::collections::{BTreeMap, HashMap};

use super::Checker;
use super::kdl_values::KdlValue;
use super::names::Namespace;
use crate::compiler::diagnostic::{Code, RawDiagnostic};
use crate::compiler::syntax::settings::{
    API, BASE_URL, CACHE_MINIMUM, ID, INPUT_PRICE, KEY, LONG_WRITE_PRICE, MAX_OUTPUT_TOKENS, MODEL_HEADER,
    OUTPUT_PRICE, READ_PRICE, STALE_THINKING, TOKENIZER, WRITE_PRICE,
};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{Api, Counter, Model, Price, Type, from_serde_name};
use crate::runtime::suggest::{self, quoted};

pub(crate) static COUNTERS: [Counter; 4] =
    [Counter::Estimate, Counter::O200kBase, Counter::Cl100kBase, Counter::Host];

/// OpenAI's model families and their encodings, as its `tiktoken` maps them. `gpt-oss` adds only special tokens.
const ENCODINGS: [(&[&str], Counter); 2] = [
    (
        &["gpt-4o", "chatgpt-4o", "gpt-4.1", "gpt-4.5", "gpt-5", "gpt-oss", "o1", "o3", "o4-mini"],
        Counter::O200kBase,
    ),
    (&["gpt-4", "gpt-3.5", "gpt-35-turbo"], Counter::Cl100kBase),
];

/// The encoding of a known model family: `gpt-4-turbo` belongs to `gpt-4`, and `gpt-4all` does not.
fn encoding_of(id: &str) -> Option<Counter> {
    let id = id.strip_prefix("ft:").unwrap_or(id);
    let is_in_family = |family: &&str| {
        id.strip_prefix(*family).is_some_and(|rest| {
            rest.is_empty() || rest.starts_with(['-', ':']) || (*family == "gpt-5" && rest.starts_with('.'))
        })
    };
    ENCODINGS.into_iter().find(|(families, _)| families.iter().any(is_in_family)).map(|(_, counter)| counter)
}

fn price(element: &Element) -> Price {
    let [input, output, cache_read, cache_write, cache_write_long] =
        [&INPUT_PRICE, &OUTPUT_PRICE, &READ_PRICE, &WRITE_PRICE, &LONG_WRITE_PRICE]
            .map(|setting| element.value(setting)?.amount());
    Price { input, output, cache_read, cache_write, cache_write_long }
}

impl Checker<'_> {
    pub(super) fn declare_model(&mut self, element: &Element) {
        let name = element.name();
        let api = Api::ALL.into_iter().find(|api| element.str(&API) == Some(api.name()));
        if api.is_some() && !element.has(&ID) && !element.has_errors {
            let message = format!("model `{}` lacks the provider's name for it", name.as_str());
            self.error_with_help(Code::Missing, name.span(), message, "add `id=\"…\"`");
        }
        if let Some(url) = element.text(&BASE_URL) {
            if !super::drivers::is_http(url.as_str()) {
                let message = "a `base-url` starts with `https://` or `http://`";
                self.error(Code::InvalidValue, url.span(), message);
            }
            self.refuse_written_password(url, url.as_str());
        }
        self.check_model_effects(element);
        let key = element.text(&KEY).filter(|key| self.check_secret_key(key));
        for setting in [&ID, &BASE_URL] {
            element.texts(setting).for_each(|text| self.refuse_template(text, &quoted(setting.name)));
        }
        let model = Model {
            api,
            id: element.str(&ID).map(str::to_owned),
            max_output_tokens: element.number(&MAX_OUTPUT_TOKENS),
            base_url: element.str(&BASE_URL).map(str::to_owned),
            key: key.map(|key| key.as_str().to_owned()),
            parameters: self.parameters(element).unwrap_or_default(),
            headers: self.model_headers(element),
            stale_thinking: element.str(&STALE_THINKING).and_then(from_serde_name).unwrap_or_default(),
            price: element.child(ElementKind::Price).map(price).unwrap_or_default(),
            cache_minimum: element.number(&CACHE_MINIMUM),
        };
        self.plan.models.insert(name.as_str().to_owned(), model);
        self.token_counter(None, Some(element));
    }

    fn model_headers(&mut self, model: &Element) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::new();
        let mut seen = HashMap::new();
        for (name, value) in self.header_pairs(model, &MODEL_HEADER) {
            if let Some(first) = seen.insert(name.as_str().to_ascii_lowercase(), name.span()) {
                let message = format!("the header {} is given twice", quoted(name.as_str()));
                let diagnostic = RawDiagnostic::new(Code::DuplicateSetting, name.span(), message);
                let help = "join the values with a comma";
                self.report(diagnostic.note(first, "it is first given here").help(help));
            }
            if value.as_str().contains(|c: char| c.is_ascii_control() && c != '\t') {
                let message = "a header cannot hold a line break or a control character";
                self.error(Code::InvalidValue, value.span(), message);
            }
            self.refuse_template(value, "a model's header");
            headers.insert(name.as_str().to_owned(), value.as_str().to_owned());
        }
        headers
    }

    /// Checks that `key` names a secret. The error never quotes `key`, which may be the API key itself.
    fn check_secret_key(&mut self, key: &Text) -> bool {
        self.mention_of(Namespace::Value, key.as_str(), key.inner());
        let is_secret = self.names.value_kind(key.as_str()) == Some(ElementKind::Secret);
        if !is_secret && !self.declarations.may_be_unparsed(key.as_str()) {
            let help = "declare `secret NAME env=VARIABLE`, and write `key=NAME`";
            self.error_with_help(Code::Secret, key.span(), "a model's `key` must name a secret", help);
        }
        is_secret
    }

    fn parameters(&mut self, model: &Element) -> Option<serde_json::Map<String, serde_json::Value>> {
        let given = model.child(ElementKind::Parameters)?;
        let written =
            KdlValue { name: &given.keyword, args: &given.args, pairs: &given.pairs, children: &given.data };
        self.decode_value(written, &Type::Map(Box::new(Type::Json)))?.as_object().cloned()
    }

    /// The `written` token counter, or else the model's `tokenizer`, or else the one its id implies.
    pub(super) fn token_counter(&mut self, written: Option<&Text>, model: Option<&Element>) -> Counter {
        if let Some(model) = model.and_then(|model| self.plan.models.get(model.name().as_str())) {
            self.pass.hash(model);
        }
        let Some(written) = written.or_else(|| model?.text(&TOKENIZER)) else {
            let is_openai = |model: &&Element| model.str(&API).is_some_and(|api| api.starts_with("openai"));
            let id = model.filter(is_openai).and_then(|model| model.str(&ID)).unwrap_or_default();
            return encoding_of(id).unwrap_or_default();
        };
        let word = written.as_str();
        if let Some(counter) = COUNTERS.iter().find(|counter| counter.name() == word) {
            return counter.clone();
        }
        if !word.ends_with(".json") {
            let known = COUNTERS.iter().map(Counter::name).chain(["a path ending in .json"]);
            let help = suggest::help(word, "tokenizers", known);
            let message = format!("unknown tokenizer {}", quoted(word));
            self.error_with_help(Code::InvalidValue, written.span(), message, help);
            return Counter::Estimate;
        }
        let path = self.files.resolve(word, written.span()).map_err(|diagnostic| self.report(diagnostic));
        path.map_or(Counter::Estimate, Counter::File)
    }
}
