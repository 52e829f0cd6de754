//! Random integer arithmetic.

use tintype::{AnyExpr, ElementType};

use super::pointwise::operations;

pub const INTEGERS: [ElementType; 8] = {
    use ElementType::*;
    [U8, I8, U16, I16, U32, I32, U64, I64]
};

/// An expression in the type `wide`, and its text.
pub fn random_tree<'g>(
    random: &mut fastrand::Rng,
    leaves: [AnyExpr<'g>; 2],
    wide: ElementType,
    depth: u32,
) -> (AnyExpr<'g>, String) {
    if depth == 0 {
        let leaf = random.usize(..2);
        return (leaves[leaf].cast(wide), ["a", "b"][leaf].into());
    }
    let [(a, left), (b, right)] =
        [depth - 1, random.u32(..depth)].map(|depth| random_tree(random, leaves, wide, depth));
    let (n, narrow) = (random.choice([1, 1, 2, 3, 7, 8, 15, 16, 100, 127]).unwrap(), random.choice(INTEGERS).unwrap());
    let mut choices = operations![
        a + b,
        a - b,
        a * b,
        a + n,
        a * n,
        a / n,
        a % n,
        a >> n,
        a << n,
        a.min(b),
        a.max(b),
        a.min(n),
        a & b,
        a | b,
        a ^ b,
        !a,
        -a,
        n - a,
        a.abs(),
        a & n,
        a.max(n),
        a.rotate_left(n),
        a >> b,
        a % b,
        (a & 1).eq(0).select(a, b),
        (a + b + 1) / 2,
        a.lt(b).select(a + n, b),
        a.cast(narrow).cast(wide),
        a.saturating_cast(narrow).cast(wide),
    ];
    let chosen = choices.swap_remove(random.usize(..choices.len()));
    (chosen.value, format!("{{ a = {left}, b = {right}, n = {n}, narrow = {narrow}: {} }}", chosen.name))
}
