//! The apps. Each file holds a declaration, an algorithm, and its schedules for a CPU and a GPU.

mod blur;
mod harris;
mod unsharp;

use anyhow::{Context, Result};
use tintype::{Expr, Func, Graph, Number};

use crate::app::App;

pub const ALL: &[App] = &[blur::APP, unsharp::APP, harris::APP];

pub fn find(name: &str) -> Result<&'static App> {
    ALL.iter().find(|app| app.name == name).with_context(|| {
        let names: Vec<_> = ALL.iter().map(|app| app.name).collect();
        format!("there is no app `{name}`; choose from {}", names.join(", "))
    })
}

/// The weights of red, green and blue.
pub const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

fn luma<'g>(g: &'g Graph, rgb: Func<'g, f32, 3>) -> Func<'g, f32, 2> {
    g.func("luma", |[x, y]| LUMA[0] * rgb.at((x, y, 0)) + LUMA[1] * rgb.at((x, y, 1)) + LUMA[2] * rgb.at((x, y, 2)))
}

fn sum<'g, T: Number>(terms: impl IntoIterator<Item = Expr<'g, T>>) -> Expr<'g, T> {
    terms.into_iter().reduce(|a, b| a + b).expect("a sum has a term")
}
