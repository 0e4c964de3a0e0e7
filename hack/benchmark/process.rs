//! What Linux says about the processes of a run, and pausing the controller.

use std::{fs, ops::Sub};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Controller, Servers};

/// Linux counts CPU time in hundredths of a second, whatever its timer's rate.
const TICKS_PER_SECOND: f64 = 100.0;

impl Controller {
    fn pid(&self) -> Result<u32> {
        self.child.id().context("the controller has ended; see controller.log")
    }

    pub fn pause(&self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    pub fn resume(&self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let pid = Pid::from_raw(self.pid()?.try_into()?).context("the controller has no pid")?;
        Ok(kill_process(pid, signal)?)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(self.pid()?)
    }

    pub fn peak_mebibytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()?))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kibibytes =
            line.and_then(|line| line.split_whitespace().next()).context("/proc gives no VmHWM")?;
        Ok(kibibytes.parse::<f64>()? / 1024.0)
    }
}

/// Seconds of CPU, by who took them.
#[derive(Clone, Copy)]
pub struct Cpu {
    /// Both together.
    pub api_servers: f64,
    pub etcd: f64,
    pub controller: f64,
    /// This process: the raw client, the delaying proxy and the reading of `/metrics`.
    pub bench: f64,
}

impl Cpu {
    pub fn so_far(servers: &Servers, controller: &Controller) -> Result<Self> {
        let of = |name: &str| {
            cpu_seconds(fs::read_to_string(servers.dir.join(format!("{name}.pid")))?.trim().parse()?)
        };
        Ok(Self {
            api_servers: of("consumer")? + of("provider")?,
            etcd: of("etcd")?,
            controller: controller.cpu_seconds()?,
            bench: cpu_seconds(std::process::id())?,
        })
    }
}

impl Sub for Cpu {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            api_servers: self.api_servers - earlier.api_servers,
            etcd: self.etcd - earlier.etcd,
            controller: self.controller - earlier.controller,
            bench: self.bench - earlier.bench,
        }
    }
}

fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The name, in brackets, may hold spaces. User and system time are the 12th and 13th fields after it.
    let (_, fields) = stat.rsplit_once(')').context("/proc gives no CPU time")?;
    let ticks: Result<f64, _> = fields.split_whitespace().skip(11).take(2).map(str::parse::<f64>).sum();
    Ok(ticks? / TICKS_PER_SECOND)
}
