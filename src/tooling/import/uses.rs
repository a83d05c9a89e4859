//! What templates do with the values that they are given.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::{Call, Expr, ExprKind, Loop, Name, Stmt};
use crate::compiler::template::{self, Syntax};
use crate::disk;
use crate::plan::Constant;
use crate::tooling::limits::{EXPANSIONS, FILE_BYTES, NESTING};

/// An index into [`Uses::values`].
pub(super) type ValueId = usize;
/// The whole of the data, whose fields are the inputs.
pub(super) const DATA: ValueId = 0;

/// An input, or a part of one.
#[derive(Default)]
pub(super) struct UsedValue {
    pub parts: IndexMap<Step, ValueId>,
    pub uses: Vec<Use>,
    /// The compiler has found it used without a check.
    pub is_required: bool,
    /// How the last draft declared it.
    pub declared: Declared,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Declared {
    pub is_optional: bool,
    /// It is `json`, or is inside a value that is.
    pub is_json: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Field(String),
    /// Any item of a list.
    Item,
    /// Any value of a map.
    Entry,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// A use that says nothing of the type.
    Any,
    Text,
    /// It is a condition, or is compared with none.
    Condition,
    /// It is given a default, or is tested for being defined.
    Presence,
    /// Only `json` will do, as it is written whole or its kind is tested.
    Json,
}

#[derive(Clone, Copy)]
pub(super) enum Loosening {
    Require(ValueId),
    MakeJson(ValueId),
}

pub(super) struct Uses {
    pub values: Vec<UsedValue>,
    syntax: Syntax,
    /// In each file, the expressions that are a value.
    places: HashMap<PathBuf, Vec<(Range<usize>, ValueId)>>,
}

impl Uses {
    pub fn new(syntax: Syntax) -> Uses {
        Uses { values: vec![UsedValue::default()], syntax, places: HashMap::new() }
    }

    /// Adds the uses of a template. Returns the folder, at most as high as `project`, in which its includes are.
    pub fn add_template<'p>(&mut self, path: &'p Path, project: &Path) -> Result<Option<&'p Path>, String> {
        let roots = path.ancestors().skip(1).take_while(|folder| folder.starts_with(project)).collect();
        let mut walker =
            Walker { uses: self, roots, root: None, open: Vec::new(), locals: Vec::new(), files: 0 };
        walker.file(path).map_err(|cause| format!("cannot read `{}`: {cause}", path.display()))?;
        Ok(walker.root)
    }

    /// The least change that may mend a compile error at this place.
    pub fn loosening(&self, file: &Path, at: Range<usize>, code: Code) -> Vec<Loosening> {
        let places = self.places.get(file).into_iter().flatten();
        let overlapping = places.filter(|(place, _)| place.start < at.end && at.start < place.end);
        let values = overlapping.filter_map(|(place, id)| Some((*id, self.values.get(*id)?, *place == at)));
        let is_unchecked = |(_, value, is_exact): &(_, &UsedValue, bool)| {
            code == Code::Optional && *is_exact && value.declared.is_optional && !value.is_required
        };
        if let Some((id, ..)) = values.clone().find(is_unchecked) {
            return vec![Loosening::Require(id)];
        }
        // A value comes after those that hold it, so the last is the smallest.
        let typed =
            values.filter(|(_, value, _)| !value.declared.is_json && !value.uses.contains(&Use::Json));
        typed.map(|(id, ..)| id).max().map(Loosening::MakeJson).into_iter().collect()
    }

    pub fn loosen(&mut self, loosening: Loosening) {
        match loosening {
            Loosening::Require(id) => {
                self.values.get_mut(id).into_iter().for_each(|value| value.is_required = true)
            }
            Loosening::MakeJson(id) => self.note(Some(id), Use::Json),
        }
    }

    fn note(&mut self, id: Option<ValueId>, used: Use) {
        if let Some(value) =
            id.and_then(|id| self.values.get_mut(id)).filter(|value| !value.uses.contains(&used))
        {
            value.uses.push(used);
        }
    }

    fn part(&mut self, parent: Option<ValueId>, step: Step) -> Option<ValueId> {
        let next = self.values.len();
        let id = *self.values.get_mut(parent?)?.parts.entry(step).or_insert(next);
        if id == next {
            self.values.push(UsedValue::default());
        }
        Some(id)
    }
}

struct Walker<'u, 'p> {
    uses: &'u mut Uses,
    /// The folders that includes may start from, nearest first, and the one in which the first was found.
    roots: Vec<&'p Path>,
    root: Option<&'p Path>,
    /// The files being read, outermost first.
    open: Vec<PathBuf>,
    /// The names that are set, each with the value that it stands for, if it is one.
    locals: Vec<(String, Option<ValueId>)>,
    files: usize,
}

impl Walker<'_, '_> {
    fn file(&mut self, path: &Path) -> Result<(), String> {
        let text = disk::text(disk::read(path, FILE_BYTES))?.replace("\r\n", "\n");
        let (statements, _) = template::template(&text, self.uses.syntax);
        self.open.push(path.to_owned());
        // A child's names are set before its parent is rendered, and its blocks may use the parent's.
        let rank = |statement: &&Stmt| match statement {
            Stmt::Extends(_) => 1,
            Stmt::Block(..) => 2,
            _ => 0,
        };
        let mut ordered = Vec::from_iter(&statements);
        ordered.sort_by_key(rank);
        ordered.into_iter().for_each(|statement| self.statement(statement));
        self.open.pop();
        Ok(())
    }

    /// The compiler reports a file that is missing, that includes itself, or that is past a limit.
    fn other_file(&mut self, name: &Name) {
        let relative = name.text.trim_start_matches('/');
        self.root =
            self.root.or_else(|| self.roots.iter().copied().find(|root| root.join(relative).is_file()));
        self.files += 1;
        if let Some(path) = self.root.and_then(|root| root.join(relative).canonicalize().ok())
            && !self.open.contains(&path)
            && self.open.len() < NESTING
            && self.files < EXPANSIONS
        {
            let _ = self.file(&path);
        }
    }

    fn scoped(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = self.locals.len();
        walk(self);
        self.locals.truncate(outer);
    }

    fn statements(&mut self, statements: &[Stmt]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Print(value) => _ = self.value(value, Use::Text),
            Stmt::If { branches, otherwise } => {
                for (condition, body) in branches {
                    self.value(condition, Use::Condition);
                    self.statements(body);
                }
                self.statements(otherwise);
            }
            Stmt::For(each) => self.for_loop(each),
            Stmt::Set(names, value) => {
                let value = self.value(value, Use::Any).filter(|_| names.len() == 1);
                self.locals.extend(names.iter().map(|name| (name.text.clone(), value)));
            }
            Stmt::With(body) => self.scoped(|this| this.statements(body)),
            Stmt::Block(_, body) => self.scoped(|this| this.statements(body)),
            Stmt::Include(name) => self.scoped(|this| this.other_file(name)),
            Stmt::Extends(name) => self.other_file(name),
            Stmt::Text(_) | Stmt::Super(_) | Stmt::Jump(_) => {}
        }
    }

    fn for_loop(&mut self, each: &Loop) {
        let item = match &each.items.kind {
            ExprKind::Method(map, call) | ExprKind::Filter(map, call)
                if matches!(&*call.name.text, "items" | "dictsort" | "values") =>
            {
                let map = self.value(map, Use::Any);
                self.uses.part(map, Step::Entry)
            }
            _ => {
                let list = self.value(&each.items, Use::Any);
                self.uses.part(list, Step::Item)
            }
        };
        self.scoped(|this| {
            this.locals.extend(each.names.iter().map(|name| (name.text.clone(), None)));
            this.locals.extend(each.names.last().map(|name| (name.text.clone(), item)));
            this.locals.push(("loop".into(), None));
            this.values(&each.filter, Use::Condition);
            this.statements(&each.body);
        });
        self.scoped(|this| this.statements(&each.otherwise));
    }

    /// Notes the uses in an expression, whose own use is `used`. Returns the value that it is, if it is one.
    fn value(&mut self, expr: &Expr, used: Use) -> Option<ValueId> {
        let id = self.find(expr, used);
        self.uses.note(id, used);
        if let Some((id, file)) = id.zip(self.open.last()) {
            self.uses.places.entry(file.clone()).or_default().push((expr.at.clone(), id));
        }
        id
    }

    fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, used: Use) -> Option<ValueId> {
        for expr in exprs {
            self.value(expr, used);
        }
        None
    }

    fn part(&mut self, subject: &Expr, step: Step) -> Option<ValueId> {
        let subject = self.value(subject, Use::Any);
        self.uses.part(subject, step)
    }

    fn find(&mut self, expr: &Expr, used: Use) -> Option<ValueId> {
        // What is later done with one of several values is not followed.
        let as_one_of = if used == Use::Any { Use::Json } else { used };
        match &expr.kind {
            ExprKind::Name(name) => match self.locals.iter().rfind(|(local, _)| local == name) {
                Some((_, value)) => *value,
                None => self.uses.part(Some(DATA), Step::Field(name.clone())),
            },
            ExprKind::Field(subject, name) => self.part(subject, Step::Field(name.text.clone())),
            ExprKind::Index(subject, key) => match &key.kind {
                ExprKind::Constant(Constant::String(name)) => {
                    self.part(subject, Step::Field(name.to_string()))
                }
                ExprKind::Constant(_) | ExprKind::Negate(_) => self.part(subject, Step::Item),
                _ => self.values([&**key], Use::Any).or(self.values([&**subject], Use::Json)),
            },
            ExprKind::Slice(subject, bounds) => {
                self.values(bounds.iter().flatten(), Use::Any).or(self.value(subject, Use::Any))
            }
            ExprKind::List(items) | ExprKind::Tuple(items) => self.values(items, as_one_of),
            ExprKind::Map(entries) => self.values(entries.iter().map(|(_, value)| value), Use::Json),
            ExprKind::Not(inner) => self.values([&**inner], Use::Condition),
            ExprKind::Negate(inner) => self.values([&**inner], Use::Any),
            ExprKind::And(left, right) | ExprKind::Or(left, right) => {
                let left = self.value(left, Use::Condition);
                self.uses.note(left, as_one_of);
                self.values([&**right], as_one_of)
            }
            ExprKind::Binary(left, operator, right) => {
                let is_text =
                    *operator == "~" || *operator != "in" && left.as_str().or(right.as_str()).is_some();
                self.values([&**left, right], if is_text { Use::Text } else { Use::Any })
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                self.value(condition, Use::Condition);
                self.values(otherwise.iter().chain([then]).map(|side| &**side), as_one_of)
            }
            ExprKind::Test(subject, call) => {
                self.arguments(call);
                // A record would take a field that is absent for none.
                if let ("none", ExprKind::Field(record, _)) = (call.name.text.as_str(), &subject.kind) {
                    self.value(record, Use::Json);
                }
                self.values([&**subject], use_of_test(&call.name.text))
            }
            ExprKind::Filter(subject, call) | ExprKind::Method(subject, call) => {
                self.call(subject, call, matches!(expr.kind, ExprKind::Method(..)), used)
            }
            ExprKind::Function(call) => self.arguments(call),
            ExprKind::Constant(_) | ExprKind::Invalid => None,
        }
    }

    fn arguments(&mut self, call: &Call) -> Option<ValueId> {
        self.values(call.args.iter().map(|(_, arg)| arg), Use::Any)
    }

    /// A filter that gives some of a list's items counts as that list.
    fn call(&mut self, subject: &Expr, call: &Call, is_method: bool, used: Use) -> Option<ValueId> {
        self.arguments(call);
        let literal = |position: usize| call.args.get(position).and_then(|(_, arg)| arg.as_str());
        let is_attribute =
            |(name, _): &&(Option<Name>, Expr)| name.as_ref().is_some_and(|name| name.text == "attribute");
        let attribute = call.args.iter().find(is_attribute).and_then(|(_, path)| path.as_str());
        match call.name.text.as_str() {
            "default" | "d" => {
                let value = self.value(subject, Use::Presence);
                self.uses.note(value, used);
                value
            }
            "get" if let Some(key) = literal(0) => {
                let field = self.part(subject, Step::Field(key.to_owned()));
                self.uses.note(field, Use::Presence);
                field
            }
            "items" | "keys" | "values" | "dictsort" => self.part(subject, Step::Entry).and(None),
            "get" | "tojson" => self.values([subject], Use::Json),
            "length" | "count" | "int" | "float" | "round" | "abs" if !is_method => {
                self.values([subject], Use::Any)
            }
            "selectattr" | "rejectattr" => {
                let (list, field) = self.items(subject, literal(0));
                self.uses.note(field, literal(1).map_or(Use::Condition, use_of_test));
                list
            }
            "first" | "last" | "min" | "max" => {
                let (list, _) = self.items(subject, attribute);
                self.uses.part(list, Step::Item)
            }
            "list" | "sort" | "reverse" | "unique" | "select" | "reject" => self.items(subject, attribute).0,
            "map" | "sum" | "batch" => self.items(subject, attribute).1.and(None),
            "join" if !is_method => {
                let (_, item) = self.items(subject, attribute);
                self.uses.note(item, Use::Text);
                None
            }
            _ => self.values([subject], Use::Text),
        }
    }

    /// A list, and its item or the item's field at a dotted `path`.
    fn items(&mut self, list: &Expr, path: Option<&str>) -> (Option<ValueId>, Option<ValueId>) {
        let list = self.value(list, Use::Any);
        let fields =
            path.into_iter().flat_map(|path| path.split('.')).map(|name| Step::Field(name.to_owned()));
        (list, [Step::Item].into_iter().chain(fields).fold(list, |parent, step| self.uses.part(parent, step)))
    }
}

fn use_of_test(name: &str) -> Use {
    match name {
        "defined" => Use::Presence,
        "none" => Use::Condition,
        "string" | "number" | "integer" | "float" | "boolean" | "mapping" | "sequence" | "iterable" => {
            Use::Json
        }
        _ => Use::Any,
    }
}
