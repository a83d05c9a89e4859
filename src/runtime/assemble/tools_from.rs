//! The tools that a value lists. A stranger may have written the list, so one bad tool must not cost the others.

use foldhash::HashSet;

use super::context::EvalStop;
use super::expand::Expander;
use super::program::damaged;
use super::tools::with_note;
use super::tree::{TreeItem, visit};
use crate::plan::{EscapePolicy, ToolsFrom};
use crate::runtime::edits::{Edit, EditKind};
use crate::runtime::error::Error;
use crate::runtime::message::{SCHEMA_KEYS, Tool, ToolOrigin};
use crate::runtime::template::{Value, ValueExt};

const LISTED_NAME_BYTES: usize = 256;

/// Whether a name is plain enough to show anywhere. A request maps a name that its API rejects.
fn is_plain_name(name: &str) -> bool {
    name.len() <= LISTED_NAME_BYTES
        && name.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '@'))
        && name.chars().all(|c| c.is_alphanumeric() || " _-.:/@+".contains(c))
}

impl<'a> Expander<'a> {
    pub(super) fn tools_from(
        &mut self,
        from: &ToolsFrom,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<(), EvalStop> {
        let (list, escape_policy) = self.context.evaluate_data(from.list)?;
        let records = list.items();
        let mut has_schema = false;
        for record in records.iter() {
            let name = record.field("name");
            let name = name.as_str().ok_or_else(|| damaged("a tool lacks a name"))?;
            self.count_bytes(name.len())?;
            let tool = if !is_plain_name(name) {
                Err("it is left out, as a name takes only up to 256 letters, digits, spaces and `_-.:/@+`")
            } else {
                self.listed_tool(name, record, from, escape_policy)?
            };
            match tool {
                Ok(tool) => {
                    has_schema |= tool.schema.is_some();
                    self.has_tools_from_data = true;
                    out.push(TreeItem::Tool(Box::new(tool), escape_policy.level));
                }
                Err(why) => self.report(
                    name.split_at(name.floor_char_boundary(LISTED_NAME_BYTES)).0,
                    [Edit::new(EditKind::Dropped, Some(why))],
                ),
            }
        }
        if !has_schema && records.len() > 1 {
            let help = "if the data calls it `inputSchema`, give the type's field that name";
            self.block_reports.warnings.push(format!("no tool in a list from data has a schema; {help}"));
        }
        Ok(())
    }

    /// Leaves out each tool from data whose name is that of a declared tool on offer, or of an earlier tool from data.
    pub(super) fn drop_namesakes(&mut self, items: &mut Vec<TreeItem<'a>>) {
        let mut names = HashSet::default();
        visit(items, &mut |item| {
            if let TreeItem::Tool(tool, _) = item
                && tool.origin != ToolOrigin::Data
            {
                names.insert(tool.name.clone());
            }
        });
        self.retain_new_names(items, &mut names);
    }

    fn retain_new_names(&mut self, items: &mut Vec<TreeItem<'a>>, names: &mut HashSet<String>) {
        items.retain_mut(|item| match item {
            TreeItem::Tool(tool, _)
                if tool.origin == ToolOrigin::Data && !names.insert(tool.name.clone()) =>
            {
                const WHY: &str = "it is left out, as another tool has its name";
                self.report(&tool.name, [Edit::new(EditKind::Dropped, Some(WHY))]);
                false
            }
            TreeItem::Section(instance) => {
                self.retain_new_names(&mut instance.items, names);
                true
            }
            _ => true,
        });
    }

    /// The tool that a record describes, or the reason why it is left out.
    fn listed_tool(
        &mut self,
        name: &str,
        record: &Value,
        from: &ToolsFrom,
        escape_policy: &EscapePolicy,
    ) -> Result<Result<Tool, &'static str>, Error> {
        let job = self.context.job;
        let given = record.field("description").as_str().unwrap_or_default().to_owned();
        self.count_bytes(given.len())?;
        let mut description = given.clone();
        let counts = job.guard_loose_texts(vec![job.loose_text(escape_policy, &mut description)])?;
        self.record_detached(name, || with_note(from.list, given, description.clone()));
        let schema = SCHEMA_KEYS
            .iter()
            .map(|key| record.field(key))
            .find(|value| !value.is_none())
            .unwrap_or(Value::from(()));
        let Some(schema) = self.guarded_schema((name, from.list), &schema, escape_policy)? else {
            return Ok(Err(
                "it is left out, as a name or a value in its schema holds a chat token, a reserved tag or hidden text",
            ));
        };
        self.report(name, Edit::of_guard(counts));
        let flag = |key| bool::try_from(record.field(key)).ok();
        let mut tool = Tool {
            description: Some(description),
            schema: (!schema.is_null()).then_some(schema),
            strict: flag("strict"),
            defer_loading: flag("defer_loading").unwrap_or(false),
            origin: ToolOrigin::Data,
            hint: from.hints.get(name).copied(),
            ..Tool::named(name)
        };
        tool.apply(from.options);
        Ok(Ok(tool))
    }
}
