//! Writes a case's schedule.

use super::{Printer, list, name};
use crate::case::{Arg, Definition, Directive, Loop, Reduction};

impl Printer<'_> {
    fn update(Definition { stage, index }: Definition) -> String {
        format!("f{stage}.updates()[{}]", index - 1)
    }

    fn reduction(reduction: Reduction) -> String {
        format!("g.stage_named({:?}).unwrap()", reduction.name())
    }

    fn loop_(name: Loop) -> String {
        match name {
            Loop::Of(Definition { stage, index: 0 }, position) => format!("f{stage}.loops()[{position}]"),
            Loop::Of(definition, position) => format!("{}.any_loops()[{position}]", Self::update(definition)),
            Loop::OfMerge(partial, position) => format!("merge{partial}.any_loops()[{position}]"),
            Loop::OfReduction(reduction, position) => {
                format!("{}.updates()[0].any_loops()[{position}]", Self::reduction(reduction))
            }
            Loop::Made(id) => format!("l{id}"),
        }
    }

    pub fn schedule(&mut self, s: &str, directives: &[Directive]) {
        self.lines.push(format!("let mut {s} = g.schedule();"));
        for Directive { method, args, made } in directives {
            let args = list(args.iter().map(|arg| match arg {
                Arg::Source(source) => name(*source),
                Arg::Stages(ids) => format!("[{}]", list(ids.iter().map(|id| format!("AnyFunc::from(f{id})")))),
                Arg::Update(definition) => Self::update(*definition),
                Arg::Reduction(reduction) => Self::reduction(*reduction),
                Arg::UpdateOf(reduction) => format!("{}.updates()[0]", Self::reduction(*reduction)),
                Arg::Loop(name) => Self::loop_(*name),
                Arg::Loops(names) => format!("[{}]", list(names.iter().copied().map(Self::loop_))),
                Arg::Number(number) => number.to_string(),
                Arg::Sizes(sizes) => format!("{sizes:?}"),
                Arg::Tail(tail) => format!("Tail::{tail:?}"),
                Arg::Storage(storage) => format!("Storage::{storage:?}"),
                Arg::Layout(layout) => format!("tintype::Layout::{layout:?}"),
                Arg::Expr(condition) => self.handle(condition),
                Arg::Schedule(inner) => {
                    self.schedule(&format!("{s}s"), inner);
                    format!("{s}s")
                }
            }));
            let pattern = match (*method, &made[..]) {
                (_, []) => String::new(),
                ("fuse", [id]) => format!("let l{id} = "),
                ("rfactor", [id]) => format!("let Factored {{ stage: f{id}, merge: merge{id}, .. }} = "),
                ("factor_scan", &[within, totals, carries]) => {
                    let parts = [("within", within), ("totals", totals), ("carries", carries)];
                    let parts = list(parts.map(|(part, id)| format!("{part}: Reduction {{ stage: f{id}, .. }}")));
                    format!("let FactoredScan {{ {parts}, merge: merge{within}, .. }} = ")
                }
                (_, [id]) => format!("let f{id} = "),
                (_, [outer, inner]) => format!("let (l{outer}, l{inner}) = "),
                _ => {
                    let [outer, inner] =
                        [&made[..2], &made[2..]].map(|ids| list(ids.iter().map(|id| format!("l{id}"))));
                    format!("let Tile {{ outer: [{outer}], inner: [{inner}], .. }} = ")
                }
            };
            self.lines.push(format!("{pattern}{s}.{method}({args});"));
        }
    }
}
