//! The apps. Each file holds a declaration, an algorithm, and any schedules that it has for a CPU and a GPU.

mod bilateral_grid;
mod blur;
pub mod camera_pipe;
mod conv_layer;
pub mod everyday;
mod harris;
mod hist;
mod iir_blur;
mod interpolate;
mod local_laplacian;
mod mat_mul;
mod max_filter;
mod nl_means;
mod scheduling;
mod stencil_chain;
pub mod unscheduled;
mod unsharp;

use anyhow::{Context, Result};
use tintype::traits::{Number, Scalar};
use tintype::{Expr, Func, Graph, Idx};

use crate::app::App;

/// The field's standard benchmark set, with tuned schedules.
pub const STANDARD: &[App] = &[
    blur::APP,
    unsharp::APP,
    harris::APP,
    bilateral_grid::APP,
    local_laplacian::APP,
    camera_pipe::APP,
    nl_means::APP,
    interpolate::APP,
    stencil_chain::APP,
    iir_blur::APP,
    max_filter::APP,
    hist::APP,
    conv_layer::APP,
    mat_mul::APP,
];

pub fn all() -> impl Iterator<Item = &'static App> {
    STANDARD.iter().chain(everyday::ALL).chain(unscheduled::ALL)
}

pub fn has_hand_schedule(app: &App) -> bool {
    unscheduled::ALL.iter().all(|other| other.name != app.name)
}

pub fn find(name: &str) -> Result<&'static App> {
    all().find(|app| app.name == name).with_context(|| {
        let names: Vec<_> = all().map(|app| app.name).collect();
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

/// Reads a stage along one axis.
type Line<'a, 'g, T> = &'a dyn Fn(Expr<'g, Idx>) -> Expr<'g, T>;

/// A stage that filters or resamples `source` along one axis. `filter` gives its value at a position.
#[track_caller]
fn along<'g, T: Scalar, const N: usize>(
    g: &'g Graph,
    name: &str,
    source: Func<'g, T, N>,
    axis: usize,
    filter: impl Fn(Line<'_, 'g, T>, Expr<'g, Idx>) -> Expr<'g, T>,
) -> Func<'g, T, N> {
    g.func(name, |point: [_; N]| {
        let moved = |position| std::array::from_fn::<_, N, _>(|d| if d == axis { position } else { point[d] });
        filter(&|position| source.at(moved(position)), point[axis])
    })
}

/// A filter in two passes.
#[derive(Clone, Copy)]
struct Separable<'g, T, const N: usize> {
    first: Func<'g, T, N>,
    result: Func<'g, T, N>,
}

const X_THEN_Y: [usize; 2] = [0, 1];
const Y_THEN_X: [usize; 2] = [1, 0];

#[track_caller]
fn separable<'g, T: Scalar, const N: usize>(
    g: &'g Graph,
    name: &str,
    source: Func<'g, T, N>,
    axes: [usize; 2],
    filter: impl Fn(Line<'_, 'g, T>, Expr<'g, Idx>) -> Expr<'g, T>,
) -> Separable<'g, T, N> {
    let first = along(g, &format!("{name}_{}", ["x", "y"][axes[0]]), source, axes[0], &filter);
    Separable { first, result: along(g, name, first, axes[1], &filter) }
}
