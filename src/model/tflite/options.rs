//! The numbers in a FlexBuffers map, which is how a custom operator stores its options.
//!
//! The `flexbuffers` crate trusts every offset, and panics on a damaged file.

const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const MAP: u8 = 9;

/// The unsigned number of `width` bytes at `at`.
fn little_endian(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let field = bytes.get(at..)?.get(..width).filter(|_| matches!(width, 1 | 2 | 4 | 8))?;
    field.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)).try_into().ok()
}

/// The value of `key`, if `bytes` are a map in which that is a number of at least 0.
pub(super) fn number(bytes: &[u8], key: &str) -> Option<f32> {
    // An offset counts back from its own place.
    let follow = |at: usize, width| at.checked_sub(little_endian(bytes, at, width)?);
    let (body, &[root_type, root_width]) = bytes.split_last_chunk().filter(|(_, end)| end[0] >> 2 == MAP)?;
    let values = follow(body.len().checked_sub(root_width.into())?, root_width.into())?;
    let width = 1 << (root_type & 3);
    // Before the values lie the offset of the keys, the width of each key's offset, and their number.
    let header = values.checked_sub(3 * width)?;
    let (keys, key_width) = (follow(header, width)?, little_endian(bytes, header + width, width)?.min(16));
    let count = little_endian(bytes, header + 2 * width, width).filter(|&count| count < bytes.len())?;
    let wanted = [key.as_bytes(), b"\0"].concat();
    let index = (0..count)
        .find(|index| follow(keys + index * key_width, key_width).is_some_and(|at| bytes[at..].starts_with(&wanted)))?;
    let value = little_endian(bytes, values + index * width, width)?;
    match (bytes.get(values + count * width + index)? >> 2, width) {
        (INT, _) if value >> (8 * width - 1) == 0 => Some(value as f32),
        (UINT, _) => Some(value as f32),
        (FLOAT, 4) => Some(f32::from_bits(value as u32)),
        (FLOAT, 8) => Some(f64::from_bits(value as u64) as f32),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `flatbuffers.flexbuffers.Dumps({"num_classes": 90, "y_scale": 10.0})` in Python.
    const OPTIONS: &[u8] = b"num_classes\0y_scale\0\x02\x15\x0a\0\x03\0\
        \0\0\x01\0\0\0\x02\0\0\0\x5a\0\0\0\0\0\x20\x41\x06\x0e\x0a\x26\x01";

    #[test]
    fn numbers_are_found_by_their_key() {
        let found = ["num_classes", "y_scale", "y"].map(|key| number(OPTIONS, key));
        assert_eq!(found, [Some(90.0), Some(10.0), None]);
    }

    #[test]
    fn no_damaged_offset_is_followed_out_of_the_map() {
        for at in 0..OPTIONS.len() {
            assert_eq!(number(&OPTIONS[..at], "y_scale"), None);
            for byte in 0..=255 {
                let mut damaged = OPTIONS.to_vec();
                damaged[at] = byte;
                assert_eq!(number(&damaged, "absent"), None);
                number(&damaged, "y_scale");
            }
        }
    }
}
