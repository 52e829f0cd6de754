//! Running totals in vectors, and recurrences that keep their last value.

use tintype::{ElementType, Graph, Pipeline, Target};

use crate::harness::{Case, Grid, Region, for_types, list};

const SIZES: [[usize; 2]; 5] = [[0, 2], [1, 1], [16, 2], [37, 3], [131, 2]];

for_types!(running_totals_of_each_operator: u8 i16 i32 u64);
fn running_totals_of_each_operator(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 2);
    let width = input.extents()[0];
    let ([r], mut s) = (g.domain("r", 1, width - 1).coords(), g.schedule());
    let stages = [("add", 32), ("mul", 4), ("min", 16), ("xor", 6), ("back", 8)].map(|(name, lanes)| {
        let stage = g.any_func(name, 2, |at| vec![input.at(at)]);
        let y = stage.coords()[1];
        let (place, previous) = (stage.at_mut(&[r, y]), stage.at(&[r - 1, y]));
        let update = match name {
            "add" => place.add(previous),
            "mul" => place.mul(previous),
            "min" => place.min(previous),
            "xor" => place.xor(previous),
            _ => stage.at_mut(&[width - 1 - r, y]).set(stage.at(&[width - r, y]) - input.at(&[r, y])),
        };
        s.vectorize(update.any_loops()[0], lanes);
        stage
    });
    let mut case = Case::new(list![input], stages.to_vec());
    case.call_each(SIZES.map(|size| Region::new([0, 0], size)), |region| list![Grid::noise(element, region, 1)]);
    case.on_every_cpu(&s);
}

for_types!(running_sums_of_widened_bytes: u8 i8);
fn running_sums_of_widened_bytes(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 2);
    let ([r], mut s) = (g.domain("r", 1, input.extents()[0] - 1).coords(), g.schedule());
    // Two registers, at each width of those.
    let stages = [8, 16, 32].map(|lanes| {
        let sums = g.any_func(&format!("by_{lanes}"), 2, |at| vec![input.at(at).cast(ElementType::I32)]);
        let y = sums.coords()[1];
        let update = sums.at_mut(&[r, y]).set(sums.at(&[r - 1, y]) + input.at(&[r, y]).cast(ElementType::I32));
        s.vectorize(update.any_loops()[0], lanes);
        sums
    });
    let mut case = Case::new(list![input], stages.to_vec());
    case.call_each(SIZES.map(|size| Region::new([0, 0], size)), |region| list![Grid::noise(element, region, 1)]);
    case.on_every_cpu(&s);
}

#[test]
fn a_summed_area_table_in_one_update() {
    let g = Graph::new();
    let (input, table) = (g.input::<u8, 2>("input"), g.unwritten::<u32, 2>("table"));
    let [x, y] = g.domain("pixels", (0, 0), input.extents()).coords();
    let before = table.at((x, y - 1)) + table.at((x - 1, y)) - table.at((x - 1, y - 1));
    let update = table.at_mut((x, y)).set(input.at((x, y)).cast::<u32>() + before);
    let out = g.func("out", |at| table.at(at));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(SIZES.map(|size| Region::new([0, 0], size)), |region| {
        list![Grid::noise(ElementType::U8, region, 1)]
    });
    let ([x, _], mut s) = (update.loops(), g.schedule());
    case.on_cpu(&s);
    case.on_cpu(g.schedule().vectorize(x, 16).unroll(x, 2));
    s.vectorize(x, 4).compute_root(table).gpu_single_thread(table).gpu_tile(out.loops(), [8, 8]);
    case.on_gpu(&s);
}

#[test]
fn a_float_scan_is_vectorized_only_under_fast_math() {
    let g = Graph::new();
    let (sums, [r]) = (g.func("sums", |[x]| (x % 5).cast::<f32>()), g.domain("r", 1, 99).coords());
    let [x] = sums.at_mut(r).add(sums.at(r - 1)).loops();
    let mut s = g.schedule();
    let error = Pipeline::new("p", (), sums).jit(s.vectorize(x, 16), &Target::host()).unwrap_err();
    assert!(error.to_string().contains("would change the result"), "{error}");
    // Small whole numbers have the same sum in any order.
    let mut case = Case::new(list![], list![sums]).with_fast_math();
    case.call(list![], Region::row(100)).on_cpu(&s);
}

#[test]
fn other_recurrences_are_not_vectorized() {
    for form in 0..7 {
        let g = Graph::new();
        let (f, all) = (g.func("f", |[x, y]| (x + y).cast::<i32>()), g.domain("r", (2, 0), (20, 3)));
        let [x, y] = if form == 0 { all.where_(|[x, _]| x.ne(5)) } else { all }.coords();
        let (previous, mut s) = (f.at((x - 1, y)), g.schedule());
        let value = match form {
            1 => previous * 3 + 1,
            2 => previous + f.at((x - 2, y)),
            3 => previous + previous,
            4 => f.at((x, y)) - previous,
            5 => previous + f.at((y, x)),
            _ => previous + 1,
        };
        let [along, _] = f.at_mut((x, y)).set(value).loops();
        let along = if form == 6 { s.split(along, 2).0 } else { along };
        let error = Pipeline::new("p", (), f).jit(s.vectorize(along, 4), &Target::host()).unwrap_err();
        assert!(
            error.to_string().contains("can read what another iteration writes as `f(r.x, r.y)`"),
            "{form}: {error}"
        );
    }
}

#[test]
fn recurrences_keep_their_last_values() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let f = g.func("f", |[x, y]| (input.at((x, y)), input.at((x, y)) * 2.0));
    let ([x, y], [width, height]) = (f.coords(), input.extents());
    let ([i], [j]) = (g.domain("i", 2, width - 2).coords(), g.domain("j", 1, height - 1).coords());
    let (near, far, above) = (f.at((i - 1, y)), f.at((i - 2, y)), f.at((x, j - 1)));
    let across = f.at_mut((i, y)).set((near.0 * 0.5 + far.1, near.1 * 0.25 - near.0 + f.at((i, y)).0));
    let down = f.at_mut((x, j)).add((above.0 * 0.5, above.1 * 0.25));
    let mut case = Case::new(list![input], list![f]);
    let regions = [[1, 1], [3, 2], [19, 9], [40, 6]].map(|size| Region::new([0, 0], size));
    case.call_each(regions, |region| list![Grid::noise(ElementType::F32, region, 1)]);
    let ([i, _], [j, x], mut s) = (across.loops(), down.loops(), g.schedule());
    case.on_cpu(s.vectorize(x, 16));
    case.on_cpu(s.unroll(i, 3).unroll(j, 2));
}
