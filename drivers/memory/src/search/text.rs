//! The text inside a value: its strings at any depth, the names of its fields among them.

use std::borrow::Cow;
use std::ops::ControlFlow;

use rmp::{Marker, decode};

/// Whether the MessagePack `value` holds any string.
pub fn has_text(mut value: &[u8]) -> bool {
    let mut found = false;
    walk(&mut value, false, &mut |_, _| {
        found = true;
        ControlFlow::Break(())
    });
    found
}

/// The strings of the MessagePack `value` as one text, such as `city: Oslo; tags: cold; dark`.
pub fn text_of(mut value: &[u8]) -> Cow<'_, str> {
    let (mut text, mut separator) = (Cow::Borrowed(""), "");
    walk(&mut value, false, &mut |string, names_a_string| {
        if text.is_empty() {
            text = string.into();
        } else {
            text.to_mut().extend([separator, string]);
        }
        separator = if names_a_string { ": " } else { "; " };
        ControlFlow::Continue(())
    });
    text
}

/// Takes one value off `rest`. Gives `None` once `visit` has had enough, or the value is cut short.
fn walk<'a>(
    rest: &mut &'a [u8],
    is_name: bool,
    visit: &mut impl FnMut(&'a str, bool) -> ControlFlow<()>,
) -> Option<()> {
    use Marker as M;
    let skipped = match M::from_u8(*rest.first()?) {
        M::FixStr(_) | M::Str8 | M::Str16 | M::Str32 => {
            let length = decode::read_str_len(rest).ok()? as usize;
            let string = str::from_utf8(rest.split_off(..length)?).unwrap_or_default();
            return visit(string, is_name && opens_text(rest)).continue_value();
        }
        M::FixArray(_) | M::Array16 | M::Array32 => {
            let length = decode::read_array_len(rest).ok()?;
            return (0..length).try_for_each(|_| walk(rest, false, visit));
        }
        M::FixMap(_) | M::Map16 | M::Map32 => {
            let length = u64::from(decode::read_map_len(rest).ok()?);
            return (0..2 * length).try_for_each(|place| walk(rest, place % 2 == 0, visit));
        }
        M::Bin8 | M::Bin16 | M::Bin32 => decode::read_bin_len(rest).ok()?,
        M::FixExt1
        | M::FixExt2
        | M::FixExt4
        | M::FixExt8
        | M::FixExt16
        | M::Ext8
        | M::Ext16
        | M::Ext32 => decode::read_ext_meta(rest).ok()?.size,
        M::U8 | M::I8 => 2,
        M::U16 | M::I16 => 3,
        M::U32 | M::I32 | M::F32 => 5,
        M::U64 | M::I64 | M::F64 => 9,
        M::FixPos(_) | M::FixNeg(_) | M::Null | M::True | M::False | M::Reserved => 1,
    };
    rest.split_off(..skipped as usize).map(drop)
}

/// Whether the next value is a string, or a list or a map that has entries.
fn opens_text(rest: &[u8]) -> bool {
    use Marker as M;
    let marker = rest.first().copied().map(M::from_u8);
    matches!(
        marker,
        Some(
            M::FixStr(_)
                | M::Str8
                | M::Str16
                | M::Str32
                | M::FixArray(1..)
                | M::Array16
                | M::Array32
                | M::FixMap(1..)
                | M::Map16
                | M::Map32
        )
    )
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::store::encode;
    use rmpv::Value;

    use super::*;

    #[test]
    fn only_strings_are_text() {
        let others = vec![
            Value::Nil,
            true.into(),
            200.into(),
            (-300).into(),
            70_000.into(),
            u64::MAX.into(),
            Value::F32(1.0),
            Value::F64(1.0),
            Value::Binary(b"\xa3bin".to_vec()),
            Value::Ext(1, b"\xa3ext".to_vec()),
            Value::Ext(1, b"\xa4ext!".to_vec()),
        ];
        assert!(!has_text(&encode(&others)));

        let value = encode(&Value::Map(vec![
            (1.into(), others.into()),
            ("city".into(), "Oslo".into()),
            ("size".into(), 7.into()),
            ("tags".into(), vec![Value::from("cold"), "dark".into()].into()),
        ]));
        assert!(has_text(&value));
        assert_eq!(text_of(&value), "city: Oslo; size; tags: cold; dark");
    }
}
