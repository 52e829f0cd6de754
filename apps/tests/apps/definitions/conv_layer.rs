use ndarray::{Array1, Array4, ArrayD};

use super::trial::Trial;

fn conv_layer(input: &Array4<f32>, filter: &Array4<f32>, bias: &Array1<f32>) -> ArrayD<f64> {
    let (batch, height, width, depth) = input.dim();
    let output = Array4::from_shape_fn((batch, height - 2, width - 2, bias.len()), |(n, y, x, c)| {
        let term = |(k, j, i)| f64::from(filter[(k, j, i, c)]) * f64::from(input[(n, y + j, x + i, k)]);
        (f64::from(bias[c]) + ndarray::indices((depth, 3, 3)).into_iter().map(term).sum::<f64>()).max(0.0)
    });
    output.into_dyn()
}

#[test]
fn matches_its_definition() {
    let (trial, mut random) = (Trial::new("conv_layer"), fastrand::Rng::with_seed(1));
    for (shape, channels) in [((1, 3, 3, 1), 1), ((1, 3, 3, 128), 128), ((2, 25, 9, 3), 5), ((2, 4, 19, 7), 83)] {
        let input = Array4::from_shape_simple_fn(shape, || random.f32());
        let filter = Array4::from_shape_simple_fn((shape.3, 3, 3, channels), || random.f32() - 0.5);
        let bias = Array1::from_shape_simple_fn(channels, || random.f32());
        trial.expect_close(&[&input, &filter, &bias], "", &conv_layer(&input, &filter, &bias));
    }
}
