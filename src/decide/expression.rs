//! CEL, within bounds. Expressions come from tenants, and the data from providers.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
    time::Duration,
};

use cel::{
    Context, Deadline, Env, ExecutionError, IdedExpr, Program, RuntimeOptions,
    common::ast::{EntryExpr, Expr},
    objects::Key,
};
use serde_json::Value;

use crate::object::Body;

pub const LONGEST: usize = 1024;
const MOST_ITERATIONS: u64 = 10_000;
/// Far more than that many iterations take, unless each works on a large value.
const PATIENCE: Duration = Duration::from_millis(500);
/// Evaluation recurses.
const DEEPEST: usize = 32;
/// No value that an expression builds may be more than this many times as large as its data.
const MOST_GROWTH: usize = 16;
/// Each compiles its pattern, which cannot be interrupted.
const MOST_MATCHES: usize = 4;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(
        RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS).with_interrupt_check_frequency(1),
    );
    Arc::new(env)
});

pub struct Expression {
    text: String,
    program: Program,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The data lacks a field, which is named if the expression itself names it.
    Missing(Option<String>),
    /// The text quotes no data.
    Wrong(&'static str),
    TooSlow,
}

impl Expression {
    /// The error says what is wrong with the text.
    pub fn compile(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes; shorten it"));
        }
        let compile = || {
            let program = ENV.compile(text).map_err(|errors| match errors.errors.first() {
                Some(error) => format!("at line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
                None => "it is not CEL".to_owned(),
            })?;
            if program.references().has_variable("self") {
                return Err("there is no self; leave that out".to_owned());
            }
            Bounds::default().growth(program.expression(), DEEPEST)?;
            Ok(Self { text: text.to_owned(), program })
        };
        // The parser needs more stack than a task has, and may panic.
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, compile);
            parser
                .ok()
                .and_then(|parser| parser.join().ok())
                .unwrap_or_else(|| Err("it cannot be parsed".into()))
        })
    }

    /// Its variables are the fields of `data`.
    pub fn holds(&self, data: &Body) -> Result<bool, Failure> {
        let cel::Value::Bool(holds) = self.run(data)? else {
            return Err(Failure::Wrong("it gives no boolean"));
        };
        Ok(holds)
    }

    pub fn value(&self, data: &Body) -> Result<Value, Failure> {
        to_json(&self.run(data)?)
            .ok_or(Failure::Wrong("it gives a value that JSON has no type for; convert it with string()"))
    }

    fn run(&self, data: &Body) -> Result<cel::Value, Failure> {
        let deadline = Deadline::after(PATIENCE);
        let mut context = Context::with_env(ENV.clone());
        let references = self.program.references();
        for (name, value) in data.iter().filter(|(name, _)| references.has_variable(name)) {
            context.add_variable_from_value(name, convert(value));
        }
        context.set_interrupt(&deadline);
        match catch_unwind(AssertUnwindSafe(|| self.program.execute(&context))) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(ExecutionError::UndeclaredReference(name))) if references.has_function(&*name) => {
                Err(Failure::Wrong("it calls a function that CEL does not have"))
            }
            Ok(Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name))) => {
                Err(Failure::Missing(self.text.contains(&**name).then(|| name.to_string())))
            }
            Ok(Err(ExecutionError::IndexOutOfBounds(_))) => Err(Failure::Missing(None)),
            Ok(Err(ExecutionError::Interrupted | ExecutionError::IterationBudgetExceeded { .. })) => {
                Err(Failure::TooSlow)
            }
            Ok(Err(_)) | Err(_) => {
                Err(Failure::Wrong("it fails; check the types of the fields that it reads"))
            }
        }
    }
}

/// Whole numbers become `int`, as in the API server. A null field counts as missing.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default()), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| (name.clone(), convert(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn to_json(value: &cel::Value) -> Option<Value> {
    Some(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(value) => (*value).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => serde_json::Number::from_f64(*number)?.into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        cel::Value::Map(fields) => {
            let field = |(name, value): (&Key, _)| {
                let Key::String(name) = name else { return None };
                Some((name.to_string(), to_json(value)?))
            };
            fields.map.iter().map(field).collect::<Option<Body>>()?.into()
        }
        _ => return None,
    })
}

/// The crate bounds only the number of iterations. So the size of values is bounded before anything runs.
#[derive(Default)]
struct Bounds {
    /// The variables of the enclosing macros, each with its growth.
    variables: Vec<(String, usize)>,
    /// The variables from here on are those of the innermost macro that builds a list. Any other would be repeated
    /// for each item.
    building_from: Option<usize>,
    matches: usize,
}

impl Bounds {
    /// How many times as large as the data the value can be.
    fn growth(&mut self, expression: &IdedExpr, depth: usize) -> Result<usize, &'static str> {
        let depth = depth.checked_sub(1).ok_or("it nests too deeply; simplify it")?;
        let growth = match &expression.expr {
            Expr::Ident(name) => {
                let bound = self.variables.iter().rposition(|(variable, _)| variable == name);
                let repeated = self.building_from > bound;
                return Ok(if repeated {
                    MOST_GROWTH + 1
                } else {
                    bound.map_or(1, |index| self.variables[index].1)
                });
            }
            Expr::Select(select) => {
                return Ok(self.growth(&select.operand, depth)? * usize::from(!select.test));
            }
            Expr::List(list) => self.sum(&list.elements, depth)?,
            Expr::Map(map) => {
                let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                });
                self.sum(parts, depth)?
            }
            Expr::Call(call) => {
                self.matches += usize::from(call.func_name == "matches");
                let all = self.sum(call.target.as_deref().into_iter().chain(&call.args), depth)?;
                match call.func_name.as_str() {
                    "_[_]" | "_[?_]" | "_?._" => return Ok(all),
                    "_+_" | "_?_:_" | "dyn" | "string" | "bytes" | "or" | "orValue" | "value" | "of"
                    | "ofNonZeroValue" => all,
                    _ => 0,
                }
            }
            Expr::Comprehension(walk) => {
                let (outside, items) =
                    ((self.variables.len(), self.building_from), self.growth(&walk.iter_range, depth)?);
                let start = self.growth(&walk.accu_init, depth)?;
                if matches!(walk.accu_init.expr, Expr::List(_)) {
                    self.building_from = Some(self.variables.len());
                }
                // Even a literal can be doubled again and again.
                let names = [&walk.iter_var]
                    .into_iter()
                    .chain(&walk.iter_var2)
                    .map(|name| (name.clone(), items.max(1)));
                self.variables.extend(names.chain([(walk.accu_var.clone(), start)]));
                let growth = self.sum([&walk.loop_cond, &walk.loop_step, &walk.result], depth)?;
                self.variables.truncate(outside.0);
                self.building_from = outside.1;
                growth
            }
            Expr::Struct(_) => return Err("it builds a message, and there are no types of those"),

            _ => 0,
        };
        match growth {
            _ if self.matches > MOST_MATCHES => {
                Err("it calls matches more than 4 times; join the patterns with |")
            }
            0..=MOST_GROWTH => Ok(growth),
            _ => Err("it could build too large a value; join fewer, and use only the item itself in map"),
        }
    }

    fn sum<'a>(
        &mut self,
        parts: impl IntoIterator<Item = &'a IdedExpr>,
        depth: usize,
    ) -> Result<usize, &'static str> {
        parts.into_iter().map(|part| self.growth(part, depth)).sum()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(text: &str) -> String {
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let data = json!({
            "spec": {"size": 2, "password": "hunter2", "none": null, "many": vec![1; 200]},
            "status": {"size": 3, "conditions": conditions},
        });
        Expression::compile(text)
            .map_or_else(|why| why, |it| format!("{:?}", it.holds(data.as_object().unwrap())))
    }

    #[test]
    fn each_expression_has_its_outcome() {
        let doubled = |start: &str| format!("[{start}]{}.size() > 0", ".map(a, a + a)".repeat(6));
        for (text, outcome) in [
            ("status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')", "Ok(true)"),
            ("status.conditions.filter(c, c.type == spec.password).all(c, c.status == 'x')", "Ok(true)"),
            ("'Ready' in status.conditions.map(c, c.type)", "Ok(true)"),
            ("spec.size + 1 == status.size && spec.size < 2.5", "Ok(true)"),
            ("status.?phase.orValue('Up') in ['Up', 'Ready'] && spec.password.matches('^h')", "Ok(true)"),
            ("has(status.failed) || has(spec.none)", "Ok(false)"),
            ("status.phase == 'Up'", r#"Missing(Some("phase"))"#),
            ("stauts.size == 3", r#"Missing(Some("stauts"))"#),
            ("status[spec.password] == 1", "Missing(None)"),
            ("status.conditions[3].type == 'x'", "Missing(None)"),
            ("spec.size", "no boolean"),
            ("self.spec.size == 2", "no self"),
            ("spec.password > 1", "check the types"),
            ("isReady(status)", "function"),
            ("spec.many.all(a, spec.many.all(b, a + b >= 0))", "TooSlow"),
            ("status.size ==", "line 1, column"),
            ("", "line"),
            (&"true && ".repeat(200), "longer"),
            (&format!("{}1{} == 1", "(".repeat(400), ")".repeat(400)), "line"),
            (&format!("{}1 == 1", "1+".repeat(500)), "limit"),
            (&format!("{}1 == 1", "1+".repeat(40)), "deep"),
            (&doubled("spec.password"), "too large"),
            (&doubled("'literal'"), "too large"),
            ("spec.many.map(a, spec).size() > 0", "too large"),
            (&["'a'.matches('a')"; 5].join(" && "), "matches"),
        ] {
            let found = run(text);
            assert!(found.contains(outcome) && !found.contains("hunter2"), "{text}: {found}");
        }
    }
}
