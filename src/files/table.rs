//! CSV whose text stays text when a spreadsheet opens it.

use std::{io::Write, path::Path};

use crate::error::Result;

/// Whether a spreadsheet could take this text for a formula.
pub fn starts_formula(text: &[u8]) -> bool {
    text.first().is_some_and(|first| b"=+-@".contains(first) || first.is_ascii_whitespace())
}

/// A path as a field. One that would be read as a formula or a number gets `./` in front, which is the same path.
pub fn path_field(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let misread = starts_formula(bytes) || path.to_str().is_some_and(|text| text.parse::<f64>().is_ok());
    [if misread { b"./".as_slice() } else { b"" }, bytes].concat()
}

/// Writes a row. Some spreadsheets also split at semicolons and tabs, so a row with either has its text quoted.
pub fn write_row<T: AsRef<[u8]>>(out: &mut dyn Write, fields: impl IntoIterator<Item = T>) -> Result<()> {
    let fields: Vec<T> = fields.into_iter().collect();
    let splits = fields.iter().flat_map(AsRef::as_ref).any(|byte| b";\t".contains(byte));
    let mut row = csv::WriterBuilder::new()
        .quote_style(if splits { csv::QuoteStyle::NonNumeric } else { csv::QuoteStyle::Necessary })
        .from_writer(Vec::new());
    row.write_record(fields).map_err(std::io::Error::from)?;
    Ok(out.write_all(&row.into_inner().map_err(|error| error.into_error())?)?)
}
