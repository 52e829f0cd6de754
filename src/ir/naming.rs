//! Names for what users have named alike, and for use in Rust.

use std::fmt;

use super::Map;

const RUST_KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern \
    false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self Self static \
    struct super trait true try type typeof unsafe unsized use virtual where while yield";

pub fn is_rust_keyword(name: &str) -> bool {
    RUST_KEYWORDS.split(' ').any(|word| word == name)
}

/// The same names, but that a repeated one becomes `name#2`, `name#3` and so on. None depends on those after it.
pub fn unique_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut counts: Map<String, usize> = Map::default();
    let distinct = |name: &str| {
        let mut unique = name.to_owned();
        while counts.contains_key(&unique) {
            unique = format!("{name}#{}", counts.entry(name.into()).and_modify(|count| *count += 1).or_default());
        }
        counts.insert(unique.clone(), 1);
        unique
    };
    names.map(distinct).collect()
}

/// One of the [`unique_names`].
pub fn unique_name_at<'a>(names: impl Iterator<Item = &'a str> + Clone, position: usize) -> String {
    let stem = without_numbers(names.clone().nth(position).expect("there is one at that position"));
    let rivals = names.take(position + 1).filter(|name| name.starts_with(stem));
    unique_names(rivals).pop().expect("it is among them")
}

/// `name#2` as `name`.
pub fn without_numbers(mut name: &str) -> &str {
    while let Some((stem, _)) = name.rsplit_once('#').filter(|(_, number)| number.parse::<usize>().is_ok()) {
        name = stem;
    }
    name
}

/// An enum's variant, as `ShiftInwards` becomes `shift_inwards`.
pub fn snake_case(variant: impl fmt::Debug) -> String {
    let words = format!("{variant:?}").chars().fold(String::new(), |mut words, letter| {
        words.extend(letter.is_uppercase().then_some('_'));
        words + &letter.to_lowercase().to_string()
    });
    words[1..].to_owned()
}
