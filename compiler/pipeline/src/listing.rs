//! Prints pipelines and their kernels.

use std::fmt::Write;

use shardlift_codegen::{
    Compiler, Feed, GroupTable, KernelIr, Pipeline, Program, Sink, SinkProgram, Source, Stage, Step,
};
use shardlift_plan::{KernelCode, PipelineCode, Result};

use crate::{FragmentRun, Needed, PipelineRun};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Stages,
    Clif,
    Assembly,
}

/// What a run's pipeline was compiled to, kept until there is time to print it.
#[derive(Clone)]
pub struct Compiled {
    steps: Vec<String>,
    stages: Vec<String>,
    kernels: Vec<KernelIr>,
}

impl Compiled {
    pub fn of(run: &PipelineRun) -> Self {
        let (pipeline, program) = (run.pipeline(), run.program());
        let kernels = program.kernels.clone();
        Self { steps: operators(pipeline, program), stages: stages(program), kernels }
    }

    pub fn print(self, compiler: &Compiler) -> Result<PipelineCode> {
        let print =
            |it: &KernelIr| Ok(KernelCode { clif: it.clif(), assembly: compiler.assembly(it)? });
        let kernels = self.kernels.iter().map(print).collect::<Result<_>>()?;
        Ok(PipelineCode { steps: self.steps, stages: self.stages, kernels })
    }
}

/// Prints the general kernels, which assume nothing about join tables. `fragment` must not have
/// been started, and cannot be afterwards.
pub fn list(fragment: &FragmentRun, detail: Detail) -> Result<String> {
    let mut text = String::new();
    for (id, pipeline) in fragment.pipelines().iter().enumerate() {
        let program = fragment.generate(id, pipeline, &Needed::default());
        if detail == Detail::Stages {
            _ = writeln!(text, "pipeline {id}{}", after(pipeline));
            operators(pipeline, program).iter().for_each(|line| _ = writeln!(text, "  {line}"));
            _ = writeln!(text, "  stages: {}", stages(program).join(" -> "));
            continue;
        }
        for kernel in &program.kernels {
            let code = if detail == Detail::Clif {
                kernel.clif()
            } else {
                fragment.environment.compiler.assembly(kernel)?
            };
            _ = writeln!(text, "; {}\n{code}", kernel.name.escape_debug());
        }
    }
    Ok(text)
}

fn after(pipeline: &Pipeline) -> String {
    let needs: Vec<_> = pipeline.needs.iter().map(usize::to_string).collect();
    if needs.is_empty() { String::new() } else { format!(", after {}", needs.join(", ")) }
}

fn operators(pipeline: &Pipeline, program: &Program) -> Vec<String> {
    let source = match &pipeline.source {
        Source::Kept(earlier) => format!("read the result of pipeline {earlier}"),
        Source::Marked { build, matched } => {
            format!("read the {}matched rows of pipeline {build}", if *matched { "" } else { "un" })
        }
        Source::Union { number, .. } => format!("read union {number}"),
        other => format!("read {}", other.name().escape_debug()),
    };
    let steps = pipeline.steps.iter().map(|step| match step {
        Step::Filter(..) => "filter".to_string(),
        Step::Project(_) => "project".to_string(),
        Step::Probe { build, join, .. } => {
            format!("probe the table of pipeline {build} ({})", join.kind)
        }
        Step::Limit(_) => "limit".to_string(),
        Step::Count(_) => "count".to_string(),
    });
    let sink = match (&pipeline.sink, &program.sink) {
        (Sink::Build { .. }, _) => "build a join table".to_string(),
        (_, SinkProgram::Groups { table: GroupTable::Direct { words, .. }, .. }) => {
            format!("aggregate into an array of {words}")
        }
        (Sink::Aggregate(..), _) => "aggregate into a hash table".to_string(),
        (Sink::Sort { .. }, _) => "sort".to_string(),
        (Sink::Output { union: Some(number), .. }, _) => format!("write union {number}"),
        (Sink::Output { .. }, _) => "write the fragment's output".to_string(),
        (Sink::Nothing, _) => "keep only the marks".to_string(),
    };
    [source].into_iter().chain(steps).chain([sink]).collect()
}

fn stages(program: &Program) -> Vec<String> {
    let selects = matches!(program.feed, Feed::Table { selection: Some(_), .. });
    let stages = program.stages.iter().map(|stage| match stage {
        Stage::Kernel(kernel) => format!("kernel {kernel}"),
        Stage::Lookup { .. } => "look up".to_string(),
        Stage::Select { .. } => "select".to_string(),
        Stage::Prefetch(_) => "prefetch".to_string(),
        Stage::FindGroups { .. } => "find groups".to_string(),
        Stage::Limit(_) => "limit".to_string(),
    });
    selects.then(|| "select".to_string()).into_iter().chain(stages).collect()
}
