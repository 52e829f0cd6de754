//! `run`, `bench` and `generate` with the apps that have no hand schedule.

use ndarray::{Array1, Array3, arr0, array};
use serde_json::Value;

use crate::support::Folder;

#[test]
fn the_schedule_is_automatic_and_cannot_be_by_hand() {
    let folder = Folder::new();
    folder.save_array("in.npy", &array![[1u8, 5, 9], [7, 1, 1]]);
    folder.run("seam in.npy out.npy");
    assert_eq!(folder.array::<i32>("out.npy"), array![[1, 5, 9], [8, 2, 6]].into_dyn());
    let rows: Value = serde_json::from_str(&folder.succeed("bench seam --input in.npy --json")).unwrap();
    assert!(rows[0]["schedule_ms"].as_f64().unwrap() > 0.0);
    folder.succeed("generate -g seam -o . -e loop_nest target=x86-64-linux-avx2");
    assert!(folder.text("seam.loops").contains("vectorized"));
    for command in ["run seam in.npy out.npy", "bench seam"] {
        folder.refuse(&format!("{command} --schedule hand"), &["seam has no hand schedule", "auto"]);
    }
}

#[test]
fn an_app_without_an_input_draws() {
    let folder = Folder::new();
    folder.run("mandelbrot - out.png width=4 height=1 left=0 top=0 scale=1");
    assert_eq!(folder.photo("out.png").as_bytes(), [0, 3, 2, 1]);
    folder.refuse("run mandelbrot out.png out.png", &["give `-` as INPUT"]);
    folder.refuse("run mandelbrot - out.png width=0", &["`width` cannot be `0`"]);
    folder.refuse("bench mandelbrot --input out.npy", &["has no input"]);
    folder.refuse("bench mandelbrot --size 8 8", &["give width=N and height=N"]);
}

#[test]
fn a_distance_is_one_number() {
    let folder = Folder::new();
    folder.save_array("a.npy", &Array1::from_iter(*b"kitten"));
    folder.save_array("b.npy", &Array1::from_iter(*b"sitting"));
    folder.run("edit_distance a.npy out.npy b=b.npy");
    assert_eq!(folder.array::<u16>("out.npy"), arr0(3).into_dyn());
    folder.save_array("b.npy", &Array1::<u8>::zeros(65_535));
    folder.refuse("run edit_distance a.npy out.npy b=b.npy", &["at most 65534 bytes"]);
}

#[test]
fn a_transform_takes_its_size_from_the_input() {
    let folder = Folder::new();
    folder.save_array("in.npy", &array![[[3f32, 1.0], [1.0, 2.0]]]);
    folder.run("fft in.npy out.npy");
    assert_eq!(folder.array::<f32>("out.npy"), array![[[4.0, 3.0], [2.0, -1.0]]].into_dyn());
    folder.refuse("run fft in.npy out.npy width=4", &["the input's width is 2"]);
    for (shape, phrase) in [((3, 4, 2), "height is 3; make it a power of two"), ((4, 4, 3), "give it 2")] {
        folder.save_array("in.npy", &Array3::<f32>::zeros(shape));
        folder.refuse("run fft in.npy out.npy", &[phrase]);
    }
}

#[test]
fn no_pass_of_a_transform_is_inlined() {
    let folder = Folder::new();
    folder.succeed("generate -g fft -o . -e loop_nest target=x86-64-linux-avx2 width=256 height=256");
    let nest = folder.text("fft.loops");
    for pass in ["rows", "columns"].into_iter().flat_map(|axis| [4, 16, 64, 256].map(|done| format!("{axis}_{done}"))) {
        assert!(nest.contains(&format!("compute {pass},")), "{pass}: {nest}");
    }
}
