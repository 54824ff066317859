//! The header of an npy file: a mark, a version, a length, and a Python dictionary.
//!
//! The parsers on offer allocate whatever length a file claims, or evaluate literals of any depth.
//! The dictionary that we accept is flat, so this one neither recurses nor backtracks.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use std::io::Read;

use tensor_core::{DType, Layout, MAX_RANK};

use crate::Error;
use crate::file::decode::Stored;
use crate::file::{Cause, START_LEN, check_complete, check_header_len, read_up_to, wrong_format};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit is 10,000 bytes, and only a structured dtype needs more than 2,000.
const MAX_LEN: usize = 1 << 20;

/// The data starts at a multiple of this, so that a mapped file is aligned.
pub(crate) const DATA_ALIGN: usize = 64;

/// NumPy's codes, without the byte order.
const CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::Complex64),
    ("c16", DType::Complex128),
];

/// A header of version 1.0, which is long enough for every rank, for row-major little-endian data.
pub(crate) fn encode(dtype: DType, shape: &[usize]) -> Result<Vec<u8>, Cause> {
    let Some((code, _)) = CODES.iter().find(|pair| pair.1 == dtype) else {
        let format = "npy";
        return Err(Error::NoSuchDType { dtype, format }.into());
    };
    dtype.byte_len(shape.iter().product())?;
    let order = if dtype.bits() == 8 { '|' } else { '<' };
    let extents: Vec<_> = shape.iter().map(usize::to_string).collect();
    let (extents, comma) = (extents.join(", "), if shape.len() == 1 { "," } else { "" });
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({extents}{comma}), }}"
    );
    let start = MAGIC.len() + 4;
    let len = (start + text.len() + 1).next_multiple_of(DATA_ALIGN) - start;
    let padding = vec![b' '; len - text.len() - 1];
    let len = u16::try_from(len).expect("64 extents take under 2,000 bytes");
    Ok([
        MAGIC,
        &[1, 0],
        &len.to_le_bytes(),
        text.as_bytes(),
        &padding,
        b"\n",
    ]
    .concat())
}

/// Reads a header and no more, and returns its length in bytes too.
pub(crate) fn read(reader: &mut dyn Read) -> Result<(Stored, usize), Cause> {
    let mut start = read_up_to(reader, START_LEN)?;
    let prefix_len = match start.strip_prefix(MAGIC) {
        None => return Err(wrong_format("an npy file", &start)),
        Some([2 | 3, 0, ..]) => 12,
        Some([1, 0, ..] | [_] | []) => 10,
        Some([major, minor, ..]) => {
            return Err(
                format!("npy version {major}.{minor} is not known, only 1.0 to 3.0").into(),
            );
        }
    };
    start.extend(read_up_to(reader, prefix_len - start.len())?);
    check_complete(
        "the start of the header",
        prefix_len as u64,
        start.len() as u64,
    )?;
    let len = start[8..]
        .iter()
        .rev()
        .fold(0, |len, &byte| len << 8 | u64::from(byte));
    let len = check_header_len(len, MAX_LEN)?;
    let text = read_up_to(reader, len)?;
    check_complete("the header", len as u64, text.len() as u64)?;
    let mut parser = Parser {
        text: &text,
        position: 0,
    };
    Ok((parser.dictionary()?, prefix_len + len))
}

/// The tensor that the dictionary's three values describe.
fn describe(descr: &str, layout: Layout) -> Result<Stored, Cause> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let is_big_endian = match descr.chars().next() {
        Some('<') => false,
        Some('>') => true,
        _ => cfg!(target_endian = "big"),
    };
    let (dtype, is_opaque) = match CODES.iter().find(|pair| pair.0 == code) {
        Some(&(_, dtype)) => (dtype, false),
        None if code == "?" => (DType::Bool, false),
        // Of ml_dtypes' types, only these two have a code to themselves. Raw bytes are `|V2`.
        None if descr == "<V2" => (DType::BF16, false),
        None if code == "f1" => (DType::F8E5M2, false),
        None if code == "V1" => (DType::U8, true),
        None if code == "V2" => (DType::U16, true),
        None => return Err(unsupported(descr, code)),
    };
    Ok(Stored {
        is_opaque,
        ..Stored::new(dtype, layout, is_big_endian)?
    })
}

fn unsupported(descr: &str, code: &str) -> Cause {
    let what = match code.chars().next() {
        Some('O') => {
            "holds Python objects as a pickle, which is never loaded since it can run code"
        }
        Some('S' | 'U' | 'a') => "holds strings, not numbers",
        Some('M' | 'm') => "holds dates or durations; save them as int64",
        Some('V') => "holds raw bytes, not numbers",
        _ if ["f12", "f16", "c24", "c32"].contains(&code) => "is a long double; save it as float64",
        _ => "is not known",
    };
    let descr: String = descr.chars().take(32).collect();
    format!("the dtype {descr:?} {what}").into()
}

struct Parser<'a> {
    text: &'a [u8],
    position: usize,
}

impl<'a> Parser<'a> {
    fn dictionary(&mut self) -> Result<Stored, Cause> {
        let (mut descr, mut is_fortran, mut shape) = (None, None, None);
        self.expect("{")?;
        while !self.eat("}") {
            let key = self.string()?;
            self.expect(":")?;
            let is_repeated = match key {
                "descr" if self.eat("[") || self.eat("(") => {
                    return Err("the dtype is structured; save each field as an array".into());
                }
                "descr" => descr.replace(self.string()?).is_some(),
                "fortran_order" => is_fortran.replace(self.boolean()?).is_some(),
                "shape" => shape.replace(self.shape()?).is_some(),
                _ => return Err(format!("the header has the unknown key '{key:.32}'").into()),
            };
            if is_repeated {
                return Err(format!("the header has the key '{key}' twice").into());
            }
            if !self.eat(",") {
                self.expect("}")?;
                break;
            }
        }
        if !self.rest().is_empty() {
            return Err(self.unexpected("only padding"));
        }
        let missing = |key| format!("the header lacks the key '{key}'");
        let shape = shape.ok_or_else(|| missing("shape"))?;
        let layout = match is_fortran.ok_or_else(|| missing("fortran_order"))? {
            true => Layout::column_major(shape),
            false => Layout::row_major(shape),
        };
        describe(descr.ok_or_else(|| missing("descr"))?, layout?)
    }

    fn shape(&mut self) -> Result<Vec<usize>, Cause> {
        let mut shape = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            if shape.len() == MAX_RANK {
                return Err(format!("the rank is above the limit of {MAX_RANK}").into());
            }
            shape.push(self.extent()?);
            if !self.eat(",") {
                self.expect(")")?;
                break;
            }
        }
        Ok(shape)
    }

    fn extent(&mut self) -> Result<usize, Cause> {
        let rest = self.rest();
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let extent = str::from_utf8(&rest[..digits])?.parse();
        let extent = extent.map_err(|_| self.unexpected("an extent that fits usize"))?;
        self.position += digits;
        // Python 2 marks a long integer.
        self.eat("L");
        Ok(extent)
    }

    fn boolean(&mut self) -> Result<bool, Cause> {
        match self.eat("True") {
            is_true if is_true || self.eat("False") => Ok(is_true),
            _ => Err(self.unexpected("True or False")),
        }
    }

    fn string(&mut self) -> Result<&'a str, Cause> {
        // Python 2 marks a Unicode string.
        self.eat("u");
        if let [quote @ (b'\'' | b'"'), rest @ ..] = self.rest()
            && let Some(len) = rest.iter().position(|byte| byte == quote)
            && rest[..len]
                .iter()
                .all(|&byte| byte == b' ' || byte.is_ascii_graphic())
        {
            self.position += len + 2;
            return Ok(str::from_utf8(&rest[..len])?);
        }
        Err(self.unexpected("a string"))
    }

    /// What follows, after any white space.
    fn rest(&mut self) -> &'a [u8] {
        let rest = self.text[self.position..].trim_ascii_start();
        self.position = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token.as_bytes());
        self.position += if is_next { token.len() } else { 0 };
        is_next
    }

    fn expect(&mut self, token: &str) -> Result<(), Cause> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.unexpected(&format!("`{token}`"))),
        }
    }

    fn unexpected(&mut self, expected: &str) -> Cause {
        let rest = self.rest();
        let (position, found) = (self.position, rest[..rest.len().min(24)].escape_ascii());
        format!("expected {expected} at byte {position} of the header, but found \"{found}\"")
            .into()
    }
}
