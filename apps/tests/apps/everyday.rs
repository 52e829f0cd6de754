//! `run` and `bench` with the everyday jobs, whose images are interleaved and may change their size.

use image::ColorType::{L8, Rgb8, Rgba8};
use image::imageops::crop_imm;
use ndarray::{Array2, Array3, array};

use crate::photos::noise;
use crate::support::Folder;

#[test]
fn a_filter_keeps_a_photos_kind_and_an_arrays_order() {
    let folder = Folder::new();
    for kind in [L8, Rgb8, Rgba8] {
        noise(kind, 9, 5).save(folder.path("in.png")).unwrap();
        folder.run("median in.png out.png side=1");
        assert!(folder.photo("out.png") == folder.photo("in.png"), "{kind:?}");
    }
    for shape in [(5, 9, 3), (3, 5, 9)] {
        let array = Array3::from_shape_fn(shape, |(i, j, k)| (50 * i + 9 * j + k) as u8);
        folder.save_array("in.npy", &array);
        folder.succeed("run median in.npy out.npy side=1");
        assert_eq!(folder.array::<u8>("out.npy"), array.into_dyn());
    }
}

#[test]
fn pixels_move_unless_they_have_alpha() {
    let (folder, photo) = (Folder::new(), noise(Rgb8, 9, 5));
    photo.save(folder.path("in.png")).unwrap();
    folder.run("warp_affine in.png out.png ux=1 uy=0 u0=2 vx=0 vy=1 v0=1");
    assert!(crop_imm(&folder.photo("out.png"), 0, 0, 7, 4).to_image() == crop_imm(&photo, 2, 1, 7, 4).to_image());
    folder.run("resize in.png out.png scale=2");
    assert_eq!(folder.photo("out.png").as_rgb8().unwrap().dimensions(), (18, 10));

    noise(Rgba8, 9, 5).save(folder.path("in.png")).unwrap();
    folder.refuse("run resize in.png in.png", &["would lose the input's alpha"]);
}

#[test]
fn a_frame_becomes_a_photo_and_a_photo_numbers() {
    let folder = Folder::new();
    folder.save_array("luma.npy", &array![[16u8, 235, 126]]);
    folder.save_array("chroma.npy", &Array3::from_elem((1, 2, 2), 128u8));
    folder.run("nv12 luma.npy out.png chroma=chroma.npy");
    assert_eq!(folder.photo("out.png").as_bytes(), [0, 0, 0, 255, 255, 255, 128, 128, 128]);
    folder.run("nv12 luma.npy out.npy chroma=chroma.npy");
    assert_eq!(folder.array::<u8>("out.npy").shape(), [1, 3, 3]);
    folder.run("integral out.png sums.npy");
    assert_eq!(folder.array::<i32>("sums.npy"), array![[0, 0, 0, 0], [0, 0, 255, 383]].into_dyn());
    folder.refuse("run integral out.png sums.png", &["makes no photo"]);

    folder.save_array("luma.npy", &Array2::<u8>::zeros((3, 3)));
    folder.refuse("run nv12 luma.npy out.png chroma=chroma.npy", &["give it the shape (2, 2, 2)"]);
}

#[test]
fn bench_refuses_what_an_app_does_not_take() {
    let folder = Folder::new();
    folder.refuse("bench median blur side=5", &["blur has no parameter `side`"]);
    folder.refuse("bench median --enlarge 0", &["--enlarge"]);
}
