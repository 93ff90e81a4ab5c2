//! Protobuf's integers and field keys, in their shortest form.

/// Wire types.
pub(crate) const VARINT: u8 = 0;
pub(crate) const FIXED64: u8 = 1;
pub(crate) const DELIMITED: u8 = 2;
pub(crate) const GROUP_START: u8 = 3;
pub(crate) const GROUP_END: u8 = 4;
pub(crate) const FIXED32: u8 = 5;

const CONTINUATION_BITS: u64 = 0x8080_8080_8080_8080;

/// Those that are set in a varint of six bytes.
const SIX_BYTES: u64 = CONTINUATION_BITS >> 24;

#[inline(always)]
pub(crate) const fn key(number: u32, wire_type: u8) -> u64 {
    (number as u64) << 3 | wire_type as u64
}

#[inline(always)]
pub(crate) const fn size(value: u64) -> usize {
    ((value | 1).ilog2() as usize * 9 + 73) / 64
}

/// The size of `len` bytes with their length before them.
#[inline(always)]
pub(crate) const fn delimited_size(len: usize) -> usize {
    if len < 0x80 {
        len + 1
    } else {
        len + size(len as u64)
    }
}

#[inline(always)]
pub(crate) fn put(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        out.push(value as u8);
    } else {
        put_long(out, value);
    }
}

#[inline]
fn put_long(out: &mut Vec<u8>, value: u64) {
    if value < 0x4000 {
        return out.extend_from_slice(&two_bytes(value as usize));
    }
    let (bytes, size) = encode(value);
    let end = out.len() + size;
    // Copying a fixed size and cutting back is faster than copying a varying one.
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

/// The bytes of a varint, and how many of them count.
#[inline(always)]
pub(crate) fn encode(value: u64) -> ([u8; 10], usize) {
    let (size, spread) = (size(value), spread(value));
    let continued = CONTINUATION_BITS.checked_shr(8 * 9u32.saturating_sub(size as u32));
    let mut bytes = [0; 10];
    bytes[..8].copy_from_slice(&(spread | continued.unwrap_or(0)).to_le_bytes());
    // The top bit is both the ninth byte's continuation and the whole of the tenth.
    bytes[8] = (value >> 56) as u8;
    bytes[9] = 1;
    (bytes, size)
}

/// A value from 128 to 16,383, as nearly all lengths are that need more than one byte.
#[inline(always)]
pub(crate) fn two_bytes(value: usize) -> [u8; 2] {
    [value as u8 | 0x80, (value >> 7) as u8]
}

/// The bytes of a varint that has six, as milliseconds do from 1971 to 2109.
#[inline(always)]
pub(crate) fn encode_timestamp(value: u64) -> Option<[u8; 8]> {
    let bytes = (spread(value) | SIX_BYTES).to_le_bytes();
    (1 << 35..1 << 42).contains(&value).then_some(bytes)
}

/// Puts seven bits in each byte.
#[inline(always)]
fn spread(mut value: u64) -> u64 {
    value = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
    value = value & 0x0000_3fff_0000_3fff | (value & 0x0fff_c000_0fff_c000) << 2;
    value & 0x007f_007f_007f_007f | (value & 0x3f80_3f80_3f80_3f80) << 1
}

/// Splits off a varint. A padded one is refused, since it is not canonical.
#[inline(always)]
pub(crate) fn take(bytes: &[u8]) -> Option<(u64, &[u8])> {
    match bytes {
        [first @ ..0x80, rest @ ..] => Some((u64::from(*first), rest)),
        [first, second @ 1..0x80, rest @ ..] => {
            Some((u64::from(first & 0x7f) | u64::from(*second) << 7, rest))
        }
        _ => take_long(bytes),
    }
}

/// Like [`take`], and faster for the six bytes of a [timestamp](encode_timestamp).
#[inline(always)]
pub(crate) fn take_timestamp(bytes: &[u8]) -> Option<(u64, &[u8])> {
    if let Some((&[low @ .., fifth, last @ 1..0x80], rest)) = bytes.split_first_chunk::<6>()
        && let high = u16::from_le_bytes([fifth, last])
        && let word = u64::from(u32::from_le_bytes(low)) | u64::from(high) << 32
        && word & CONTINUATION_BITS == SIX_BYTES
    {
        return Some((gather(word), rest));
    }
    take_long(bytes)
}

#[inline(never)]
fn take_long(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (value, used) = take_medium(bytes).or_else(|| take_padded(bytes))?;
    (used == 1 || bytes[used - 1] != 0).then(|| (value, &bytes[used..]))
}

/// Reads a varint of up to eight bytes with no loop, if at least four are left. A timestamp has six.
#[inline(always)]
fn take_medium(bytes: &[u8]) -> Option<(u64, usize)> {
    let bytes = bytes.get(..8).unwrap_or(bytes);
    let half = |chunk: &[u8; 4]| u64::from(u32::from_le_bytes(*chunk));
    let word = half(bytes.first_chunk()?) | half(bytes.last_chunk()?) << (8 * (bytes.len() - 4));
    let ends = !word & CONTINUATION_BITS;
    let used = ends.trailing_zeros() as usize / 8 + 1;
    (used <= bytes.len()).then_some((gather(word & (ends ^ ends.wrapping_sub(1))), used))
}

/// Joins the low seven bits of each byte.
#[inline(always)]
fn gather(mut value: u64) -> u64 {
    value = value & 0x007f_007f_007f_007f | (value & 0x7f00_7f00_7f00_7f00) >> 1;
    value = value & 0x0000_3fff_0000_3fff | (value & 0x3fff_0000_3fff_0000) >> 2;
    value & 0x0fff_ffff | (value & 0x0fff_ffff_0000_0000) >> 4
}

/// Reads any varint that fits 64 bits, and says how many bytes it has.
#[inline]
pub(crate) fn take_padded(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return (index < 9 || byte < 2).then_some((value, index + 1));
        }
    }
    None
}

/// Splits off a length and that many bytes.
#[inline(always)]
pub(crate) fn take_delimited(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = take(bytes)?;
    rest.split_at_checked(usize::try_from(len).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_prost_around_every_power_of_two() {
        let values =
            (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1, u64::MAX >> bit]);
        for value in values {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            put(&mut ours, value);
            prost::encoding::encode_varint(value, &mut theirs);
            assert_eq!(ours, theirs, "{value}");
            assert_eq!(size(value), ours.len());
            let six_bytes = encode_timestamp(value).map(|bytes| bytes[..6].to_vec());
            assert_eq!(six_bytes, (ours.len() == 6).then(|| ours.clone()));
            assert_eq!(take(&ours), Some((value, &[][..])));
            assert_eq!(take(&ours[..ours.len() - 1]), None);
            assert_eq!(take_timestamp(&ours), take(&ours));
            ours.extend([0x81; 3]);
            assert_eq!(take(&ours), Some((value, &[0x81; 3][..])));
            assert_eq!(take_timestamp(&ours), take(&ours));
        }
    }

    #[test]
    fn padding_is_not_canonical() {
        assert_eq!(take(&[0x85, 0x00]), None);
        assert_eq!(take(&[0x85, 0x80, 0x00]), None);
        assert_eq!(take(&[0x85, 0x80, 0x80, 0x00, 1]), None);
        assert_eq!(take_timestamp(&[0x85, 0x80, 0x80, 0x80, 0x80, 0x00]), None);
        assert_eq!(take_padded(&[0x85, 0x80, 0x00]), Some((5, 3)));
    }
}
