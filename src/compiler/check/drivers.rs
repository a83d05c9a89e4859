//! Source drivers, and the checks that keep untrusted data from choosing a program or a host.

use std::collections::BTreeSet;

use super::Checker;
use super::lowering::{PrintSite, TemplateDraft};
use super::names::Namespace;
use super::privacy::refusal_of;
use super::scope::Scope;
use super::sources::FetchDraft;
use crate::compiler::credentials;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, ElementKind, Scalar, Text};
use crate::plan::{
    Driver, EscapePolicy, Expression, Http, Statement, Template, TemplateId, Type, closes_authority,
};
use crate::runtime::suggest::{self, Help};
use crate::runtime::wording::quoted;

pub(crate) const METHODS: [&str; 6] = ["GET", "POST", "PUT", "PATCH", "DELETE", "QUERY"];

pub(super) fn is_http(url: &str) -> bool {
    url.split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_ascii_lowercase()))
}

/// The placeholder for a printed value in the sketch of a URL.
const PRINTED: &str = "\0";

pub(super) fn first_guarded(draft: &TemplateDraft) -> Option<&PrintSite> {
    draft.prints.iter().find(|printed| printed.taint.level().is_guarded())
}

impl<'a> Checker<'a> {
    pub(super) fn driver(
        &mut self,
        source: &'a Element,
        ty: Option<&Type>,
        fetch: &mut FetchDraft,
    ) -> Driver {
        let settings = [&s::VALUE, &s::DATA_FILE, &s::FILES, &s::ENV]
            .into_iter()
            .filter_map(|setting| source.key(setting));
        let nodes = [ElementKind::Exec, ElementKind::Http, ElementKind::Mcp, ElementKind::Ask]
            .into_iter()
            .filter_map(|kind| source.child(kind));
        let mut written: Vec<_> = settings.chain(nodes.map(|node| node.keyword.span())).collect();
        self.refuse_multiple(&mut written, "a source can have only one driver", None);
        let start = self.pass.reads.len();
        let driver = if let Some(value) = source.value(&s::VALUE) {
            self.value_driver(source, value, ty, fetch)
        } else if let Some(path) = source.text(&s::DATA_FILE) {
            let (folder, path) = self.check_path(path, fetch);
            Driver::File { folder, path }
        } else if let Some(pattern) = source.text(&s::FILES) {
            self.files_driver(source, pattern, ty, fetch)
        } else if let Some(variable) = source.text(&s::ENV) {
            self.env_driver(variable)
        } else if let Some(exec) = source.child(ElementKind::Exec) {
            self.exec_driver(exec, fetch)
        } else if let Some(http) = source.child(ElementKind::Http) {
            Driver::Http(self.http_driver(http, fetch))
        } else if let Some(mcp) = source.child(ElementKind::Mcp) {
            self.mcp_driver(mcp, ty, fetch)
        } else if let Some(ask) = source.child(ElementKind::Ask) {
            if let Some(written) = source.word(1).filter(|_| ty.is_some()) {
                self.answer_type(written);
            }
            self.ask_driver(ask, fetch)
        } else {
            Driver::Host
        };
        for name in self.values_read(start) {
            self.add_implicit_argument(&name, source.name().span(), fetch);
        }
        driver
    }

    /// The folder of the file that contains `at`. Paths start there, so it joins the fingerprint.
    pub(super) fn declaring_folder(&mut self, at: Span) -> String {
        let folder = self.files.resolve(".", at).unwrap_or_default();
        self.pass.hash(&folder);
        folder
    }

    /// Adds a driver's template. Rules and waivers are for prompts: a driver encodes by level alone.
    pub(super) fn finish_driver(
        &mut self,
        draft: TemplateDraft,
        at: Span,
        fetch: &mut FetchDraft,
    ) -> TemplateId {
        self.finish_template(draft, at, |_, printed| {
            fetch.texts.push((quoted(&printed.source), printed.taint.clone()));
            EscapePolicy { level: printed.taint.level(), ..EscapePolicy::default() }
        })
    }

    /// Lowers a driver's template. Retired names are allowed, since this text never reaches the model.
    pub(super) fn driver_draft(&mut self, text: &Text, scope: &Scope) -> TemplateDraft {
        self.pass.allowed.push(Code::RetiredName);
        let draft = self.lower_template(text, scope);
        self.pass.allowed.pop();
        draft
    }

    /// Refuses the first print of guarded text in `draft`, which would choose `what`.
    pub(super) fn refuse_untrusted_target(&mut self, draft: &TemplateDraft, what: &str) {
        let Some(printed) = first_guarded(draft) else { return };
        let Some(origin) = printed.taint.lowest() else { return };
        let level = self.plan.level_name(origin.level);
        let message = format!("{} is `{level}` text, and cannot choose {what}", quoted(&printed.source));
        let fixes = format!("write {what} here, or take it from a const or an `operator` value");
        self.report(self.trust_error(Code::UntrustedTarget, message, origin, printed, &fixes));
    }

    pub(super) fn refuse_empty(&mut self, draft: &TemplateDraft, written: &Text, what: &str) {
        if draft.template.pieces.is_empty() && !draft.has_gaps {
            self.error(Code::InvalidValue, written.span(), format!("{what} cannot be empty"));
        }
    }

    /// Refuses a template in a setting that is used as it is written.
    pub(super) fn refuse_template(&mut self, text: &Text, what: &str) {
        if text.as_str().split_once("{{").is_some_and(|(_, rest)| rest.contains("}}")) {
            let message = format!("{what} is not a template, so it cannot read a value");
            self.error(Code::InvalidValue, text.span(), message);
        }
    }

    fn value_driver(
        &mut self,
        source: &Element,
        value: &Scalar,
        ty: Option<&Type>,
        fetch: &mut FetchDraft,
    ) -> Driver {
        let mut checked = self.check_expr(value, &fetch.scope);
        if let Some(ty) = ty {
            // A caller may supply the value instead, and is held only to the declared type: so no narrowing.
            let what = format!("source `{}`", source.name().as_str());
            fetch.derived = Some(self.coerce(&checked, ty, &what).unnarrowed());
            self.widen_ints(&mut checked.value, ty);
        }
        Driver::Value(self.add_expression(&checked, EscapePolicy::default()))
    }

    fn env_driver(&mut self, variable: &Text) -> Driver {
        let holds_variable = |value: &&Element| {
            value.kind == ElementKind::Secret && value.str(&s::ENV) == Some(variable.as_str())
        };
        let message = format!("{} holds a secret, so no source can read it", quoted(variable.as_str()));
        let diagnostic = RawDiagnostic::new(Code::Secret, variable.span(), message);
        if let Some(secret) = self.names.all(Namespace::Value).into_iter().find(holds_variable) {
            self.report(diagnostic.note(secret.name().span(), "the secret is declared here"));
        } else if self.plan.secret_variables().any(|secret| secret == variable.as_str()) {
            self.report(diagnostic);
        }
        Driver::Env(self.env_variable(variable))
    }

    /// The folder that a path starts from, and the path's template.
    fn check_path(&mut self, path: &Text, fetch: &mut FetchDraft) -> (String, TemplateId) {
        let draft = self.driver_draft(path, &fetch.scope);
        self.refuse_empty(&draft, path, "a path");
        if let Err(diagnostic) = self.files.resolve(&draft.sketch(usize::MAX, "value"), path.span()) {
            let message = format!("{} is outside the project", quoted(path.as_str()));
            let help = "`import` its folder, or start the path with a value that the operator gives";
            self.report(RawDiagnostic { message, ..diagnostic }.help(help));
        }
        let folder = self.declaring_folder(path.span());
        (folder, self.finish_driver(draft, path.span(), fetch))
    }

    fn files_driver(
        &mut self,
        source: &Element,
        pattern: &Text,
        ty: Option<&Type>,
        fetch: &mut FetchDraft,
    ) -> Driver {
        if let Some((ty, written)) =
            ty.zip(source.word(1)).filter(|(ty, _)| !matches!(ty.required(), Type::Map(_)))
        {
            let item = if let Type::List(item) = ty.required() { item } else { ty };
            let message = "`files` gives a map, from each file's path to its value";
            self.error_with_help(Code::TypeMismatch, written.span(), message, format!("write `map<{item}>`"));
        }
        let (folder, pattern) = self.check_path(pattern, fetch);
        let toward = source.text(&s::TOWARD).map(|toward| {
            let draft = self.driver_draft(toward, &fetch.scope);
            self.finish_driver(draft, toward.span(), fetch)
        });
        Driver::Files { folder, pattern, toward }
    }

    pub(super) fn exec_driver(&mut self, exec: &Element, fetch: &mut FetchDraft) -> Driver {
        let mut command = Vec::new();
        for word in exec.words() {
            let draft = self.driver_draft(word, &fetch.scope);
            if command.is_empty() {
                self.refuse_empty(&draft, word, "a program's name");
                self.refuse_untrusted_target(&draft, "a program");
            }
            command.push(self.finish_driver(draft, word.span(), fetch));
        }
        Driver::Exec { folder: self.declaring_folder(exec.keyword.span()), command }
    }

    fn check_url(&mut self, url: &Text, fetch: &mut FetchDraft) -> TemplateId {
        let draft = self.driver_draft(url, &fetch.scope);
        self.refuse_written_password(url, &draft.sketch(usize::MAX, PRINTED));
        for name in &draft.template.reads {
            let default = || self.plan.inputs.get(name)?.default.as_ref();
            let fixed = self.plan.consts.get(name).map(|constant| &constant.value).or_else(default);
            if fixed.is_some_and(|value| credentials::in_urls(&value.to_string()).next().is_some()) {
                self.refuse_password(url);
            }
        }
        let fixed = draft.fixed.concat();
        let has_scheme = fixed.split_once("://").is_some_and(|(before, _)| !before.contains(['/', '?', '#']));
        let filler = if has_scheme { "http" } else { "http://host" };
        for printed in draft.prints.iter().filter(|printed| printed.number.is_some()) {
            let before = draft.sketch(printed.piece, filler);
            // A sketch concatenates all branches, and each branch may start a URL of its own.
            let start =
                before.rfind("://").filter(|_| draft.has_logic && !closes_authority(&draft.opening()));
            let (_, last_url) = before.split_at(start.unwrap_or(0));
            if !closes_authority(last_url) {
                self.check_number_in_host(printed, &draft, fetch);
            }
        }
        match first_guarded(&draft) {
            Some(printed) if !closes_authority(&draft.sketch(printed.piece, filler)) => {
                self.refuse_untrusted_target(&draft, "a URL's scheme or host");
            }
            _ if draft.has_logic || draft.has_gaps || is_http(&draft.sketch(usize::MAX, filler)) => {}
            _ => self.error(Code::InvalidValue, url.span(), "a URL starts with `https://` or `http://`"),
        }
        self.finish_driver(draft, url.span(), fetch)
    }

    /// Refuses literal credentials in a URL, since they would be copied into the plan.
    pub(super) fn refuse_written_password(&mut self, url: &Text, sketch: &str) {
        let is_literal = |userinfo: &str| {
            // A token may stand in the user's place, with no password after it.
            let credential = userinfo.splitn(2, ':').filter(|part| !part.is_empty()).last();
            credential.is_some_and(|credential| !credential.contains(PRINTED))
        };
        let before_path = sketch.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        if credentials::in_urls(&before_path).any(|range| before_path.get(range).is_none_or(is_literal)) {
            self.refuse_password(url);
        }
    }

    fn refuse_password(&mut self, url: &Text) {
        let help = "declare `secret NAME env=VARIABLE`, and send it in an `Authorization` header or as a model's `key=`";
        self.error_with_help(Code::Secret, url.span(), "a URL in the project cannot hold credentials", help);
    }

    /// Refuses an untrusted number in a URL's authority: it has no taint, but can be an address or a port.
    fn check_number_in_host(&mut self, printed: &PrintSite, draft: &TemplateDraft, fetch: &FetchDraft) {
        let Some(number) = &printed.number else { return };
        let behind = reads_behind(&draft.template, printed.piece, number);
        let reads = draft.template.reads.iter().filter(|name| behind.contains(name.as_str()));
        let provider_level = self.provider_level(reads, &fetch.provider_levels);
        if provider_level.is_guarded() {
            let source = quoted(&printed.source);
            let level = self.plan.level_name(provider_level);
            let message =
                format!("{source} may come from `{level}` data, and cannot choose a URL's host or port");
            let help = "take it from a const or an `operator` value";
            self.error_with_help(Code::UntrustedTarget, printed.span, message, help);
        }
    }

    pub(super) fn http_driver(&mut self, http: &Element, fetch: &mut FetchDraft) -> Http {
        fetch.refuses_private = refusal_of(http);
        let url = self.check_url(http.name(), fetch);
        let with_secrets = Scope { may_read_secrets: true, ..fetch.scope.clone() };
        let mut headers = Vec::new();
        for (name, value) in self.header_pairs(http, &s::HTTP_HEADER) {
            let draft = self.driver_draft(value, &with_secrets);
            if name.as_str().eq_ignore_ascii_case("host") {
                draft.prints.iter().for_each(|printed| self.check_number_in_host(printed, &draft, fetch));
                self.refuse_untrusted_target(&draft, "a URL's scheme or host");
            }
            headers.push((name.as_str().to_owned(), self.finish_driver(draft, value.span(), fetch)));
        }
        let body = http.text(&s::BODY).map(|body| {
            let draft = self.driver_draft(body, &fetch.scope);
            self.finish_driver(draft, body.span(), fetch)
        });
        let select = http.text(&s::SELECT).map(|pointer| self.json_pointer(pointer));
        let method = http.text(&s::METHOD).map(|method| self.http_method(method));
        let method = method.unwrap_or_else(|| if body.is_some() { "POST" } else { "GET" }.to_owned());
        Http { method, url, headers, body, select }
    }

    fn json_pointer(&mut self, written: &Text) -> String {
        let pointer = written.as_str();
        if pointer.is_empty() || pointer.starts_with('/') {
            self.refuse_template(written, "`select`");
        } else {
            let help = Help::did_you_mean(&format!("/{}", pointer.replace('.', "/")));
            self.error_with_help(Code::InvalidValue, written.span(), "a JSON pointer starts with `/`", help);
        }
        pointer.to_owned()
    }

    fn http_method(&mut self, written: &Text) -> String {
        let method = written.as_str().to_ascii_uppercase();
        if !METHODS.contains(&method.as_str()) {
            let message = format!("unknown method {}", quoted(written.as_str()));
            let help = suggest::help(&method, "methods", METHODS);
            self.error_with_help(Code::InvalidValue, written.span(), message, help);
        }
        method
    }

    /// Headers, written as `header NAME "value"` or `header NAME="value"`.
    pub(super) fn header_pairs<'e>(
        &mut self,
        element: &'e Element,
        setting: &'static Setting,
    ) -> Vec<(&'e Text, &'e Text)> {
        let mut named = Vec::new();
        for given in element.uses(setting) {
            match given.values.as_slice() {
                [name, value] => named.extend(name.text().zip(value.text())),
                [only] => {
                    let help = "write `header NAME \"value\"` as a child node";
                    self.error_with_help(Code::Missing, only.span, "a header needs a name and a value", help);
                }
                _ => {}
            }
            named.extend(given.pairs.iter().filter_map(|(name, value)| Some((name, value.text()?))));
        }
        let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        for (name, _) in &named {
            if name.as_str().is_empty() || !name.as_str().chars().all(is_token) {
                let message = format!("{} cannot name a header", quoted(name.as_str()));
                self.error(Code::InvalidName, name.span(), message);
            }
        }
        named
    }
}

/// The reads that can influence `printed`, the expression of the print at index `piece`.
fn reads_behind<'t>(template: &'t Template, piece: usize, printed: &'t Expression) -> BTreeSet<&'t str> {
    let mut reads: BTreeSet<_> = printed.reads().collect();
    if printed.walk().any(|(_, part)| matches!(part, Expression::Local(_) | Expression::Loop(..))) {
        // A local or `loop` may depend on any statement before the print, or in a loop around it.
        for outermost in &template.body {
            let mut holds_print = false;
            for (_, statement) in outermost.walk() {
                match statement {
                    Statement::Print(index, _) => holds_print |= *index == piece,
                    _ => reads.extend(statement.expressions().into_iter().flat_map(Expression::reads)),
                }
            }
            if holds_print {
                break;
            }
        }
    }
    reads
}
