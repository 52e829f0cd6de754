//! What the automatic scheduler chose for each stage, and the time that it expects.

use std::fmt;

use super::Schedule;

#[derive(Clone, Debug)]
pub struct Forecast {
    /// How many calls the schedule had. It says nothing of a schedule with more.
    pub calls: usize,
    /// Consumers first.
    pub stages: Vec<Expected>,
}

/// For a stage, or for one of its copies.
#[derive(Clone, Debug)]
pub struct Expected {
    pub name: String,
    pub site: Site,
    /// With those of the stages that are inlined in it.
    pub seconds: f64,
}

/// Some hold the name of the stage that has the loops.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    AsGiven,
    Inlined,
    Root,
    Tile(String),
    Row(String),
    Sliding(String),
    Step(String),
    Block(String),
    Thread(String),
}

impl Schedule {
    /// 0, unless it is an automatic one.
    pub fn expected_seconds(&self) -> f64 {
        self.forecast.as_ref().map_or(0.0, |forecast| forecast.seconds())
    }
}

impl Forecast {
    /// On a GPU.
    pub fn shares_memory(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage.site, Site::Block(_) | Site::Step(_)))
    }

    fn seconds(&self) -> f64 {
        self.stages.iter().map(|stage| stage.seconds).sum()
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "scheduled automatically, expecting {:.3} ms for the typical call", 1e3 * self.seconds())?;
        for Expected { name, site, seconds } in self.stages.iter().rev() {
            let place = match site {
                Site::AsGiven => "as given".into(),
                Site::Inlined => "inlined".into(),
                Site::Root => "at the root".into(),
                Site::Tile(consumer) => format!("for each tile of {consumer}"),
                Site::Row(consumer) => format!("for each row of {consumer}"),
                Site::Sliding(consumer) => format!("sliding down the tiles of {consumer}"),
                Site::Step(consumer) => format!("for each step of a sum, in each tile of {consumer}"),
                Site::Block(consumer) => format!("shared by each block of {consumer}"),
                Site::Thread(consumer) => format!("in each thread of {consumer}"),
            };
            let time = if *site == Site::Inlined { String::new() } else { format!(", {:.3} ms", 1e3 * seconds) };
            writeln!(f, "  {}{time}", format!("{name}: {place}").replace(char::is_control, "?"))?;
        }
        Ok(())
    }
}
