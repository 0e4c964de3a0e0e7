//! `healthChecks`, compiled.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bindery_api::binding::HealthCheck;
use parking_lot::Mutex;

use super::{Health, progressing};
use crate::{
    decide::expression::{Expression, Failure, LONGEST},
    object::{Kind, Object, Problem, problem},
};

/// Compiling holds up the Binding's task.
const MOST_TEXT: usize = 32 << 10;
/// An expression that was too slow is not run again for this long, so that many objects do not multiply the delay.
const REST: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct HealthChecks(BTreeMap<String, Check>);

pub(super) enum Check {
    Condition(String),
    Expressions(Box<Expressions>),
    Invalid(String),
}

pub(super) struct Expressions {
    ready: Expression,
    failed: Option<Expression>,
    too_slow_at: Mutex<Option<Instant>>,
}

impl HealthChecks {
    pub fn new(checks: &[HealthCheck]) -> Self {
        let mut spent = 0;
        let mut compile = |field: &str, text: &String| {
            spent += text.len().min(LONGEST);
            let over =
                || format!("the expressions are longer than {} KiB in all; use fewer", MOST_TEXT >> 10);
            if spent > MOST_TEXT { Err(over()) } else { Expression::compile(text) }
                .map_err(|why| format!("{field}: {why}"))
        };
        let mut check = |HealthCheck { condition, ready, failed, .. }: &HealthCheck| {
            let Some(ready) = ready else { return Ok(Check::Condition(condition.clone())) };
            let (ready, failed) =
                (compile("ready", ready)?, failed.as_ref().map(|text| compile("failed", text)).transpose()?);
            Ok(Check::Expressions(Box::new(Expressions { ready, failed, too_slow_at: Mutex::default() })))
        };
        Self(
            checks.iter().map(|it| (it.resource.clone(), check(it).unwrap_or_else(Check::Invalid))).collect(),
        )
    }

    /// The first check that does not compile.
    pub fn problem(&self) -> Option<Problem> {
        self.0.iter().find_map(|(resource, check)| match check {
            Check::Invalid(why) => Some(problem!(InvalidExpression, "healthChecks for {resource}: {why}")),
            _ => None,
        })
    }

    pub(super) fn of(&self, kind: &Kind) -> Option<&Check> {
        if self.0.is_empty() { None } else { self.0.get(&kind.resource()) }
    }
}

impl Expressions {
    pub fn judge(&self, object: &Object) -> Health {
        let mut data = object.to_map();
        data["metadata"]["generation"] = object.metadata.generation.into();
        let holds = |expression: &Expression| {
            if self.too_slow_at.lock().is_some_and(|then| then.elapsed() < REST) {
                return Err(Failure::TooSlow);
            }
            let holds = expression.holds(&data);
            if holds == Err(Failure::TooSlow) {
                *self.too_slow_at.lock() = Some(Instant::now());
            }
            holds
        };
        let (field, outcome) = match self.failed.as_ref().map_or(Ok(false), holds) {
            Ok(true) => return Health::Failed("CheckFailed: the expression in failed is true".into()),
            // A field that tells of a failure is usually absent until there is one.
            Ok(false) | Err(Failure::Missing(_)) => ("ready", holds(&self.ready)),
            Err(failure) => ("failed", Err(failure)),
        };
        match outcome {
            Ok(true) => Health::Ready,
            Ok(false) => progressing("NotReady", "the expression in ready is false"),
            Err(Failure::Missing(Some(name))) => {
                progressing("FieldMissing", &format!("it has no {name} yet"))
            }
            Err(Failure::Missing(None)) => progressing("FieldMissing", "it lacks a field that ready reads"),
            Err(Failure::Wrong(why)) => Health::invalid_check(&format!("{field}: {why}")),
            Err(Failure::TooSlow) => {
                Health::invalid_check("its check takes over 10,000 steps or 0.5 s; simplify it")
            }
        }
    }
}
