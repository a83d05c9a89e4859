//! Model declarations, and the choice of a prompt's token counter.

use std::collections::{BTreeMap, HashMap};

use super::Checker;
use super::kdl_values::KdlValue;
use super::names::Namespace;
use crate::compiler::diagnostic::{Code, RawDiagnostic};
use crate::compiler::syntax::settings::{
    API, BASE_URL, CACHE_MINIMUM, CAN, CANNOT, ID, INPUT_PRICE, KEY, LIKE, LONG_WRITE_PRICE,
    MAX_OUTPUT_TOKENS, MODEL_HEADER, MODEL_TIMEOUT, OUTPUT_PRICE, READ_PRICE, STALE_THINKING, TOKENIZER,
    WRITE_PRICE,
};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{Ability, Counter, Model, Price, SecretHeader, Type, from_serde_name};
use crate::runtime::providers::{counter_of, is_known_model};
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

pub(crate) static COUNTERS: [Counter; 4] =
    [Counter::Estimate, Counter::O200kBase, Counter::Cl100kBase, Counter::Host];

fn price(element: &Element) -> Price {
    let [input, output, cache_read, cache_write, cache_write_long] =
        [&INPUT_PRICE, &OUTPUT_PRICE, &READ_PRICE, &WRITE_PRICE, &LONG_WRITE_PRICE]
            .map(|setting| element.value(setting)?.amount());
    Price { input, output, cache_read, cache_write, cache_write_long }
}

impl Checker<'_> {
    pub(super) fn declare_model(&mut self, element: &Element) {
        let name = element.name();
        let api = element.str(&API).and_then(from_serde_name);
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
        if let Some(like) = element.text(&LIKE).filter(|like| !is_known_model(like.as_str())) {
            let message = format!("{} is no known model", quoted(like.as_str()));
            let help = "give its maker's id, such as `claude-opus-5` or `gpt-5.6`, or use `can` and `cannot`";
            self.error_with_help(Code::InvalidValue, like.span(), message, help);
        }
        let mut model = Model {
            api,
            id: element.str(&ID).map(str::to_owned),
            max_output_tokens: element.number(&MAX_OUTPUT_TOKENS),
            base_url: element.str(&BASE_URL).map(str::to_owned),
            key: key.map(|key| key.as_str().to_owned()),
            parameters: self.parameters(element).unwrap_or_default(),
            stale_thinking: element.str(&STALE_THINKING).and_then(from_serde_name).unwrap_or_default(),
            price: element.child(ElementKind::Price).map(price).unwrap_or_default(),
            cache_minimum: element.number(&CACHE_MINIMUM),
            like: element.str(&LIKE).map(str::to_owned),
            abilities: self.abilities(element),
            timeout: element.millis(&MODEL_TIMEOUT),
            ..Model::default()
        };
        self.add_model_headers(element, &mut model);
        model.tokenizer = element.text(&TOKENIZER).map(|written| self.written_counter(written));
        self.plan.models.insert(name.as_str().to_owned(), model);
    }

    fn abilities(&mut self, model: &Element) -> BTreeMap<Ability, bool> {
        let mut abilities = BTreeMap::new();
        for (setting, has) in [(&CAN, true), (&CANNOT, false)] {
            for word in model.texts(setting) {
                let ability = from_serde_name(word.as_str());
                if ability.and_then(|ability| abilities.insert(ability, has)) == Some(!has) {
                    let message = format!("`{}` is under both `can` and `cannot`", word.as_str());
                    self.error(Code::Conflict, word.span(), message);
                }
            }
        }
        abilities
    }

    fn add_model_headers(&mut self, element: &Element, model: &mut Model) {
        let mut seen = HashMap::new();
        for (name, value) in self.header_pairs(element, &MODEL_HEADER) {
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
            if let Some(header) = self.secret_header(value) {
                if !element.has(&API) {
                    let message = "only the built-in client sends a secret, so the model needs an `api`";
                    self.error(Code::Secret, value.span(), message);
                }
                model.secret_headers.insert(name.as_str().to_ascii_lowercase(), header);
            } else {
                if value.as_str().split_once("{{").is_some_and(|(_, rest)| rest.contains("}}")) {
                    let message = "a model's header can print one secret, and no other value";
                    self.error(Code::InvalidValue, value.span(), message);
                }
                model.headers.insert(name.as_str().to_owned(), value.as_str().to_owned());
            }
        }
    }

    /// A header's value that prints one secret, and nothing else.
    fn secret_header(&mut self, value: &Text) -> Option<SecretHeader> {
        let (before, rest) = value.as_str().split_once("{{")?;
        let (printed, after) = rest.split_once("}}")?;
        let secret = printed.trim();
        let has_more = [before, after].iter().any(|text| text.contains("{{") || text.contains("{%"));
        if has_more || self.names.value_kind(secret) != Some(ElementKind::Secret) {
            return None;
        }
        let start = value.as_str().len() - rest.trim_start().len();
        self.mention_of(Namespace::Value, secret, value.span_of(start..start + secret.len()));
        Some(SecretHeader { before: before.to_owned(), secret: secret.to_owned(), after: after.to_owned() })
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
        let declared = model.and_then(|model| self.plan.models.get(model.name().as_str()));
        if let Some(declared) = declared {
            self.pass.hash(declared);
        }
        let of_model = declared.map(counter_of).unwrap_or_default();
        written.map_or(of_model, |written| self.written_counter(written))
    }

    fn written_counter(&mut self, written: &Text) -> Counter {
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
