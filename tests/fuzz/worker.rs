//! Runs cases in another process, so that a crash or a hang is an outcome like any other.
//!
//! A request is a line: the target, the verdicts that the case was drawn with, its number, the directives to probe, and the edits that shrink it.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, Child, ChildStdout, Command, Stdio};
use std::{env, panic, ptr};

use tintype::{Artifact, Graph, Target};

use crate::build::Builder;
use crate::case::{Case, flattened, remove_directive};
use crate::draw::Verdicts;
use crate::harness::trial::Outcome;
use crate::report::{DIRECTIVES, Probe};
use crate::shrink::{Shrunk, shrink};
use crate::{AUTOMATIC, GPU, Settings, TILED};

pub const IS_WORKER: &str = "TINTYPE_FUZZ_WORKER";
/// A case hangs once it has used this much CPU time, which other work on the machine does not add to.
const MAX_BUSY_SECONDS: u32 = 120;
/// Or once it has taken this long, since a deadlock uses none.
const MAX_SECONDS: u32 = 900;
/// Sets answers apart from what the test harness prints.
const MARK: &str = "answer\t";

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub target: &'a Target,
    pub number: u64,
    pub verdicts: &'a [bool],
    /// A bit for each of `DIRECTIVES`.
    pub probes: u64,
    pub edits: &'a [usize],
}

pub struct Answer {
    pub outcome: Outcome,
    pub probes: Vec<Probe>,
    /// The names of the `Event`s.
    pub events: Vec<String>,
}

pub struct Worker {
    /// The variables that tell the other process how to draw cases.
    environment: Vec<(&'static str, &'static str)>,
    process: Option<(Child, BufReader<ChildStdout>)>,
}

impl Worker {
    pub fn new(settings: &Settings) -> Worker {
        let (gpu, automatic) =
            (settings.gpu.map(|gpu| (GPU, gpu.name)), settings.is_automatic.then_some((AUTOMATIC, "1")));
        let tiled = settings.is_tiled.then_some((TILED, "1"));
        Worker { environment: gpu.into_iter().chain(automatic).chain(tiled).collect(), process: None }
    }

    pub fn run(&mut self, Request { target, number, verdicts, probes, edits }: Request) -> Answer {
        let (child, answers) = self.process.get_or_insert_with(|| {
            let mut command = Command::new(env::current_exe().unwrap());
            command.args(["--exact", "no_schedule_changes_the_answer", "--nocapture"]).env(IS_WORKER, "1");
            command.envs(self.environment.iter().copied());
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let answers = BufReader::new(child.stdout.take().unwrap());
            (child, answers)
        });
        let edits: String = edits.iter().map(|edit| format!(" {edit}")).collect();
        let verdicts: String = verdicts.iter().map(|&is_accepted| if is_accepted { '+' } else { '-' }).collect();
        writeln!(child.stdin.as_mut().unwrap(), "{} {target} {verdicts} {number} {probes}{edits}", target.backend())
            .unwrap();
        let (mut probes, mut events) = (Vec::new(), Vec::new());
        let outcome = answers.lines().map_while(Result::ok).find_map(|line| {
            let (word, text) = line.split_once(MARK)?.1.split_once('\t')?;
            match word {
                "agreed" => return Some(Outcome::Agreed),
                "refused" => return Some(Outcome::Refused(text.into())),
                "wrong" => return Some(Outcome::Wrong(text.replace('\t', "\n"))),
                "event" => events.push(text.into()),
                _ => probes.push(Probe { directive: text.parse().unwrap(), changed_code: word == "changed" }),
            }
            None
        });
        let outcome = match outcome {
            Some(outcome @ (Outcome::Agreed | Outcome::Refused(_))) => outcome,
            // Its memory may be spoilt.
            outcome => {
                let status = self.stop();
                outcome.unwrap_or_else(|| Outcome::Wrong(format!("the process ended with {status}:")))
            }
        };
        Answer { outcome, probes, events }
    }

    fn stop(&mut self) -> String {
        // Waiting closes its input, which ends it.
        self.process.take().map(|(mut child, _answers)| child.wait().unwrap().to_string()).unwrap_or_default()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}

fn answer(word: &str, text: &str) {
    println!("{MARK}{word}\t{}", text.replace('\n', "\t"));
}

/// The other process.
pub fn serve(settings: &Settings) {
    panic::set_hook(Box::new(|info| {
        answer("wrong", &info.to_string());
        process::exit(1);
    }));
    for line in io::stdin().lines() {
        let line = line.unwrap();
        let words: Vec<&str> = line.split(' ').collect();
        let target = words[1].parse::<Target>().unwrap().with_backend(words[0].parse().unwrap());
        let numbers: Vec<u64> = words[3..].iter().map(|word| word.parse().unwrap()).collect();
        end_after(MAX_BUSY_SECONDS, MAX_SECONDS);
        let verdicts = words[2].chars().map(|sign| sign == '+').collect();
        let mut case = settings.case(numbers[0], &mut Verdicts::known(verdicts));
        for &edit in &numbers[2..] {
            let Shrunk::To(smaller) = shrink(&case, edit as usize) else { panic!("the processes disagree") };
            case = smaller;
        }
        let g = Graph::new();
        let mut builder = Builder::new(&g, &case);
        let (trial, schedule) = (builder.trial(&case), builder.schedule(&mut case.schedule.clone()));
        let outcome = match case.automatic {
            _ if let Some(seed) = case.tiled => trial.tiled_outcome(&target, seed),
            Some(seed) => trial.automatic_outcome(&schedule, &target, seed),
            None if case.is_simulated => trial.simulated_outcome(&schedule, &target),
            None => trial.outcome(&schedule, &target),
        };
        trial.events().iter().for_each(|event| answer("event", &format!("{event:?}")));
        match outcome {
            Outcome::Agreed => {
                probe(&case, &target, numbers[1]);
                answer("agreed", "");
            }
            Outcome::Refused(reason) => answer("refused", &reason),
            Outcome::Wrong(fault) => answer("wrong", &fault),
        }
        end_after(0, 0);
    }
}

/// Sets the timers whose signals end the process. 0 stops one.
fn end_after(busy_seconds: u32, seconds: u32) {
    for (timer, seconds) in [(libc::ITIMER_PROF, busy_seconds), (libc::ITIMER_REAL, seconds)] {
        let [it_interval, it_value] = [0, seconds].map(|each| libc::timeval { tv_sec: each.into(), tv_usec: 0 });
        // SAFETY: it only reads the value.
        unsafe { libc::setitimer(timer, &libc::itimerval { it_interval, it_value }, ptr::null_mut()) };
    }
}

/// Sees whether the code changes without a directive, for the first of each kind that is asked for.
fn probe(case: &Case, target: &Target, kinds: u64) {
    // Only this back end has all the instructions that directives ask for.
    let target = &target.with_backend(tintype::Backend::C);
    let code = |mut case: Case| {
        let g = Graph::new();
        let mut builder = Builder::new(&g, &case);
        let schedule = builder.schedule(&mut case.schedule);
        builder.trial(&case).pipeline().emit(&schedule, target, Artifact::Stmt).ok()
    };
    // Code that calls a Rust closure cannot be emitted.
    let Some(whole) = (kinds != 0).then(|| code(case.clone())).flatten() else { return };
    for (kind, method) in DIRECTIVES.iter().enumerate().filter(|(kind, _)| kinds >> kind & 1 == 1) {
        if let Some(mut position) = flattened(&case.schedule).iter().position(|each| each.method == *method) {
            let mut without = case.clone();
            remove_directive(&mut without.schedule, &mut position);
            answer(if code(without).as_ref() == Some(&whole) { "same" } else { "changed" }, &kind.to_string());
        }
    }
}
