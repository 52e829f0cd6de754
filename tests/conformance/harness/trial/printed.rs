//! What a pipeline prints, and how far a schedule may change that.
//!
//! A line is a label, a point, and the value there. Lines may come in any order, and more than once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tintype::Context;

pub type Lines = BTreeSet<String>;

/// A context that keeps what is printed in it.
pub struct Recorder {
    pub context: Context,
    lines: Arc<Mutex<Lines>>,
}

impl Recorder {
    pub fn new(context: Context) -> Recorder {
        let lines = Arc::<Mutex<Lines>>::default();
        let kept = Arc::clone(&lines);
        Recorder { context: context.with_printer(move |line| _ = kept.lock().unwrap().insert(line.into())), lines }
    }

    pub fn take(&self) -> Lines {
        std::mem::take(&mut self.lines.lock().unwrap())
    }
}

fn without_value(line: &str) -> &str {
    line.rsplit_once(' ').map_or(line, |(rest, _)| rest)
}

fn label_and_point(line: &str) -> (&str, impl Iterator<Item = i64>) {
    let mut words = without_value(line).split(' ');
    (words.next().unwrap_or_default(), words.map(|word| word.parse().expect("a point is whole numbers")))
}

/// Every needed line must be there. Any other must be about a point that is not needed, and if its label is
/// `confined`, one in the box around those that are. A point with a `varying` label may be needed in one step
/// and only computed in another, where its value is not known.
pub fn compare(actual: &Lines, needed: &Lines, confined: &[String], varying: &[String]) -> Result<(), String> {
    // A kernel that reaches its limit of lines says so.
    let (notices, actual): (Lines, Lines) =
        actual.iter().cloned().partition(|line| line.starts_with("a GPU kernel prints"));
    if let Some(line) = needed.difference(&actual).next().filter(|_| notices.is_empty()) {
        return Err(format!("a line was not printed:\n{line}"));
    }
    let points: BTreeSet<&str> = needed.iter().map(|line| without_value(line)).collect();
    let mut boxes: BTreeMap<(&str, usize), (i64, i64)> = BTreeMap::new();
    for (label, point) in needed.iter().map(|line| label_and_point(line)) {
        for (d, at) in point.enumerate() {
            let (lo, hi) = boxes.entry((label, d)).or_insert((at, at));
            (*lo, *hi) = (at.min(*lo), at.max(*hi));
        }
    }
    for line in actual.difference(needed) {
        let (label, point) = label_and_point(line);
        if points.contains(without_value(line)) && !varying.iter().any(|each| each == label) {
            return Err(format!("a wrong value was printed:\n{line}"));
        }
        let mut inside =
            point.enumerate().map(|(d, at)| boxes.get(&(label, d)).is_some_and(|b| b.0 <= at && at <= b.1));
        if confined.iter().any(|each| each == label) && !inside.all(|is_inside| is_inside) {
            return Err(format!("a line was printed outside the box that is needed:\n{line}"));
        }
    }
    Ok(())
}

#[test]
fn only_points_that_are_not_needed_may_add_lines() {
    let lines = |text: &str| Lines::from_iter(text.split(',').map(String::from));
    let is_right = |actual| compare(&lines(actual), &lines("a 0 5,a 2 6,b 0 7"), &["a".into()], &[]).is_ok();
    assert!(is_right("a 0 5,a 1 9,a 2 6,b 0 7,b 8 8"));
    assert!(!is_right("a 0 5,b 0 7"));
    assert!(!is_right("a 0 5,a 2 6,b 0 7,b 0 8"));
    assert!(!is_right("a 0 5,a 2 6,a 3 1,b 0 7"));
}

#[test]
fn only_varying_labels_may_add_values() {
    let lines = |text: &str| Lines::from_iter(text.split(',').map(String::from));
    let is_right = |actual| compare(&lines(actual), &lines("a 0 5,a 0 6,b 0 7"), &["a".into()], &["a".into()]).is_ok();
    assert!(is_right("a 0 4,a 0 5,a 0 6,b 0 7"));
    assert!(!is_right("a 0 4,a 0 5,b 0 7"));
    assert!(!is_right("a 0 5,a 0 6,a 1 6,b 0 7"));
    assert!(!is_right("a 0 5,a 0 6,b 0 7,b 0 8"));
}
