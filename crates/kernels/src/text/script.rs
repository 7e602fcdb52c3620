//! The writing system of a code point, by ICU's numbers.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use rustc_hash::FxHashMap;

use tensorscope_core::tensor::Tensor;

/// ISO 15924 codes in the order of ICU's `UScriptCode`; `-` where no character has that script.
const CODES: &str = "\
    Zyyy Zinh Arab Armn Beng Bopo Cher Copt Cyrl Dsrt Deva Ethi Geor Goth Grek Gujr Guru Hani Hang Hebr Hira Knda \
    Kana Khmr Laoo Latn Mlym Mong Mymr Ogam Ital Orya Runr Sinh Syrc Taml Telu Thaa Thai Tibt Cans Yiii Tglg Hano \
    Buhd Tagb Brai Cprt Limb Linb Osma Shaw Tale Ugar - Bugi Glag Khar Sylo Talu Tfng Xpeo Bali Batk - Brah Cham - - \
    - - Egyp - - - Hmng Hung - Java Kali - - Lepc Lina Mand - Mero Nkoo Orkh Perm Phag Phnx Plrd - - - - - - Vaii - \
    Xsux - - Cari - Lana Lyci Lydi Olck Rjng Saur Sgnw Sund - Mtei Armi Avst Cakm - Kthi Mani Phli Phlp - Prti Samr \
    Tavt - - Bamu Lisu - Sarb Bass Dupl Elba Gran - - Mend Merc Narb Nbat Palm Sind Wara - - Mroo Nshu Shrd Sora \
    Takr Tang - Hluw Khoj Tirh Aghb Mahj Ahom Hatr Modi Mult Pauc Sidd Adlm Bhks Marc Newa Osge - - - Gonm Soyo Zanb \
    Dogr Gong Maka Medf Rohg Sogd Sogo Elym Hmnp Nand Wcho Chrs Diak Kits Yezi Cpmn Ougr Tnsa Toto Vith Kawi Nagm - \
    Gara Gukh Krai Onao Sunu Todr Tutg";
const UNKNOWN: i32 = 103;
const INVALID: i32 = -1;

/// The `regex` crate is where we have Unicode's tables from. A script newer than they are counts as unknown.
static SCRIPTS: LazyLock<Vec<(i32, Regex)>> = LazyLock::new(|| {
    let numbered = (0..).zip(CODES.split(' '));
    numbered.filter_map(|(number, code)| Some((number, Regex::new(&format!(r"\p{{sc={code}}}")).ok()?))).collect()
});

pub fn scripts(code_points: &Tensor) -> Result<Tensor> {
    let script = |code: i32| match char::from_u32(code as u32).map(String::from) {
        Some(character) => {
            SCRIPTS.iter().find(|(_, members)| members.is_match(&character)).map_or(UNKNOWN, |script| script.0)
        }
        None if (0..=char::MAX as i32).contains(&code) => UNKNOWN,
        None => INVALID,
    };
    let mut known = FxHashMap::default();
    let found = code_points.elements::<i32>()?.iter().map(|&code| *known.entry(code).or_insert_with(|| script(code)));
    Tensor::new(code_points.shape(), found.collect())
}
