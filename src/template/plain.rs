//! Runs the plainest templates directly: those that only print, test and loop over names and their fields.
//!
//! Most blocks are such, and starting minijinja costs more than all their work. What they put out is the same.

use minijinja::Value;
use smallvec::SmallVec;

use super::code::Tag;
use super::filters::cost;
use super::machine::Put;
use super::value::{Record, ValueExt};
use crate::limits::{NESTING, TEMPLATE_STEPS};

pub(super) struct Plain(Vec<Step>);

enum Step {
    Text(usize),
    Print(usize, Path),
    If(Path, Vec<Step>, Vec<Step>),
    For(Path, Vec<Step>),
}

struct Path {
    /// Its place among the template's reads, which the items of the loops around it follow.
    name: usize,
    fields: Vec<String>,
}

/// Why a run was given up. minijinja then runs the template, and has the last word.
pub(super) struct Unsure;

struct Parser<'c, 't> {
    tags: std::slice::Iter<'t, Tag<'c>>,
    names: Vec<&'c str>,
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl<'c> Parser<'c, '_> {
    /// The steps up to a statement that ends them, and that statement.
    fn steps(&mut self, depth: usize) -> Option<(Vec<Step>, &'c str)> {
        let mut steps = Vec::new();
        while let Some(tag) = self.tags.next().filter(|_| depth <= NESTING) {
            steps.push(match *tag {
                Tag::Put { expression: "0", piece } => Step::Text(piece),
                Tag::Put { expression, piece } => Step::Print(piece, self.path(expression)?),
                Tag::Statement(end @ ("else" | "endif" | "endfor")) => return Some((steps, end)),
                Tag::Statement(statement) => self.statement(statement, depth + 1)?,
            });
        }
        (depth == 0).then_some((steps, ""))
    }

    fn steps_until(&mut self, end: &str, depth: usize) -> Option<Vec<Step>> {
        self.steps(depth).filter(|(_, found)| *found == end).map(|(steps, _)| steps)
    }

    fn statement(&mut self, statement: &'c str, depth: usize) -> Option<Step> {
        if let Some(condition) = statement.strip_prefix("if ") {
            let (condition, (then, end)) = (self.path(condition)?, self.steps(depth)?);
            let otherwise = if end == "else" { self.steps_until("endif", depth)? } else { Vec::new() };
            return (end != "endfor").then_some(Step::If(condition, then, otherwise));
        }
        let (item, items) =
            statement.strip_prefix("for ")?.split_once(" in ").filter(|(item, _)| is_word(item))?;
        let items = self.path(items)?;
        self.names.push(item);
        let body = self.steps_until("endfor", depth)?;
        self.names.pop();
        Some(Step::For(items, body))
    }

    fn path(&self, code: &str) -> Option<Path> {
        let mut words = code.split('.').map(|word| is_word(word).then_some(word));
        // Inside a loop, `loop` is minijinja's own.
        let name = words.next()?.filter(|name| *name != "loop")?;
        let name = self.names.iter().rposition(|known| *known == name)?;
        Some(Path { name, fields: words.map(|word| word.map(String::from)).collect::<Option<_>>()? })
    }
}

impl Plain {
    /// Gives nothing if the template is not plain.
    pub fn new(tags: &[Tag<'_>], reads: &[String]) -> Option<Plain> {
        let mut parser = Parser { tags: tags.iter(), names: reads.iter().map(String::as_str).collect() };
        parser.steps_until("", 0).map(Plain)
    }

    /// Returns the steps that it took.
    pub fn run(&self, values: &[Value], puts: &mut Vec<Put>) -> Result<u64, Unsure> {
        let mut run = Run { names: values.iter().collect(), puts, steps: 0 };
        run.all(&self.0)?;
        Ok(run.steps)
    }
}

struct Run<'v> {
    names: SmallVec<[&'v Value; 8]>,
    puts: &'v mut Vec<Put>,
    steps: u64,
}

impl<'v> Run<'v> {
    fn all(&mut self, steps: &[Step]) -> Result<(), Unsure> {
        self.steps += 2 * steps.len() as u64 + 1;
        if self.steps > TEMPLATE_STEPS {
            return Err(Unsure);
        }
        for step in steps {
            match step {
                Step::Text(piece) => self.puts.push((*piece, Value::UNDEFINED)),
                Step::Print(piece, path) => {
                    let value = self.value(path)?;
                    self.steps += cost(value);
                    self.puts.push((*piece, value.clone()));
                }
                Step::If(path, then, otherwise) => {
                    self.all(if self.value(path)?.is_true() { then } else { otherwise })?
                }
                Step::For(path, body) => {
                    for item in self.value(path)?.list().ok_or(Unsure)? {
                        self.names.push(item);
                        self.all(body)?;
                        self.names.pop();
                    }
                }
            }
        }
        Ok(())
    }

    fn value(&self, path: &Path) -> Result<&'v Value, Unsure> {
        let field = |value: &'v Value, name: &String| value.downcast_object_ref::<Record>()?.get(name);
        self.names.get(path.name).and_then(|start| path.fields.iter().try_fold(*start, field)).ok_or(Unsure)
    }
}
