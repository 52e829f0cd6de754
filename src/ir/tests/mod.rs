//! Seeded tests of the analyses against `evaluate`. `TINTYPE_IR_CASES` lengthens the random ones.

mod intervals;
mod proofs;
pub mod random;
mod verifier;
