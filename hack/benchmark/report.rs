//! The table of figures and targets, and the table of where the CPU went.

use std::{cell::RefCell, io::Write};

use anyhow::Result;
use tabwriter::TabWriter;

use crate::{process::Cpu, stage::Phase};

#[derive(Clone, Copy)]
pub enum Unit {
    /// A fraction, printed as a percentage.
    Share,
    Times,
    RoundTrips,
    Milliseconds,
    Mebibytes,
    Kilobytes,
    Requests,
    Writes,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64, Unit),
    AtMost(f64, Unit),
}

#[derive(Default)]
pub struct Report {
    rows: RefCell<Vec<String>>,
    costs: RefCell<Vec<String>>,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Share => format!("{:.1}%", value * 100.0),
            Self::Times => format!("{value:.2}x"),
            Self::RoundTrips => format!("{value:.1} round trips"),
            Self::Milliseconds => format!("{value:.0} ms"),
            Self::Mebibytes => format!("{value:.1} MiB"),
            Self::Kilobytes => format!("{value:.0} kB"),
            Self::Requests => format!("{value:.0} requests"),
            Self::Writes => format!("{value:.0} writes"),
        }
    }
}

impl Report {
    /// Adds a row, and shows it at once on standard error.
    pub fn add(&self, work: &str, figure: f64, target: Target, detail: &str) {
        let (sign, bound, unit, met) = match target {
            Target::AtLeast(bound, unit) => (">=", bound, unit, figure >= bound),
            Target::AtMost(bound, unit) => ("<=", bound, unit, figure <= bound),
        };
        let (figure, bound, verdict) =
            (unit.show(figure), unit.show(bound), if met { "met" } else { "missed" });
        eprintln!("  {work}: {figure}, {verdict}. {detail}");
        self.rows.borrow_mut().push(format!("{work}\t{figure}\t{sign} {bound}\t{verdict}\t{detail}"));
    }

    /// Adds the controller's rate as a share of the raw client's, from before and after it.
    pub fn add_share(&self, work: &str, rate: f64, [before, after]: [f64; 2], least: f64) {
        let raw = f64::midpoint(before, after);
        let spread = (before - after).abs() / raw * 100.0;
        let detail =
            format!("{rate:.0}/s; raw {before:.0}/s before, {after:.0}/s after, spread {spread:.0}%");
        self.add(work, rate / raw, Target::AtLeast(least, Unit::Share), &detail);
    }

    /// Adds the share and the CPU of a phase. The raw client did half of the `count` objects before, half after.
    pub fn add_bulk(&self, what: &str, count: u32, ours: &Phase, raw: &[Phase; 2], least: f64) {
        let objects = f64::from(count);
        let raw_rates = raw.each_ref().map(|half| objects / 2.0 / half.elapsed);
        let work = format!("{what} of {count} objects, of the raw rate");
        self.add_share(&work, objects / ours.elapsed, raw_rates, least);

        let parts: [fn(Cpu) -> f64; 4] =
            [|cpu| cpu.api_servers, |cpu| cpu.etcd, |cpu| cpu.controller, |cpu| cpu.bench];
        let cells = parts.map(|part| {
            let [ours, raw] = [part(ours.cpu), part(raw[0].cpu) + part(raw[1].cpu)]
                .map(|seconds| seconds / objects * 1000.0);
            format!("{ours:.2} ({raw:.2})")
        });
        self.costs.borrow_mut().push(format!("{what}\t{}", cells.join("\t")));
    }

    /// Adds the CPU of work that the raw client's is not known for.
    pub fn add_cpu(&self, what: &str, count: u32, cpu: Cpu) {
        let cells = [cpu.api_servers, cpu.etcd, cpu.controller, cpu.bench]
            .map(|seconds| format!("{:.2}", seconds / f64::from(count) * 1000.0));
        self.costs.borrow_mut().push(format!("{what}\t{}", cells.join("\t")));
    }

    pub fn tables(&self) -> Result<String> {
        let mut text = Vec::new();
        for (head, rows) in [
            ("WORK\tFIGURE\tTARGET\tRESULT\tDETAIL", &self.rows),
            ("CPU FOR EACH, MS (RAW)\tAPI SERVERS\tETCD\tCONTROLLER\tBENCH", &self.costs),
        ] {
            let rows = rows.borrow();
            if !rows.is_empty() {
                let mut table = TabWriter::new(&mut text);
                writeln!(table, "\n{head}\n{}", rows.join("\n"))?;
                table.flush()?;
            }
        }
        Ok(String::from_utf8(text)?)
    }
}
