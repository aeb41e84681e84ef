//! Finds many members of one object, or items of one list, in linear time.

use std::borrow::Cow;

use foldhash::HashMap;

use super::Json;

/// Up to this many searches are cheaper than a hash table.
const SEARCHES: u8 = 16;

pub struct Members<'a> {
    object: Json<'a>,
    searches: u8,
    hashed: Option<HashMap<Cow<'a, str>, Json<'a>>>,
}

impl<'a> Members<'a> {
    pub fn of(object: Json<'a>) -> Self {
        Self {
            object,
            searches: 0,
            hashed: None,
        }
    }

    pub fn get(&mut self, key: &str) -> Json<'a> {
        if self.searches < SEARCHES {
            self.searches += 1;
            return self.object.get(key);
        }
        self.hashed
            .get_or_insert_with(|| self.object.members().collect())
            .get(key)
            .copied()
            .unwrap_or_default()
    }
}

/// The values that tell a list's items apart.
pub type Identity<'a> = Vec<Cow<'a, str>>;

/// The values of `keys` in `item`. With no keys, an item is its own identity.
pub fn identity<'a>(item: Json<'a>, keys: &[impl AsRef<str>]) -> Identity<'a> {
    let plain = |value: Json<'a>| value.as_str().unwrap_or(value.text().into());
    if keys.is_empty() {
        vec![plain(item)]
    } else {
        keys.iter()
            .map(|key| plain(item.get(key.as_ref())))
            .collect()
    }
}

/// Each item of `list` with its position, by [`identity`].
pub fn by_identity<'a>(
    list: Json<'a>,
    keys: &[impl AsRef<str>],
) -> HashMap<Identity<'a>, (usize, Json<'a>)> {
    list.items()
        .enumerate()
        .map(|(position, item)| (identity(item, keys), (position, item)))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn searching_and_hashing_find_the_same() {
        let mut members = Members::of(parse(Value::from_iter((0..40).map(|n| (n.to_string(), n)))));
        assert!((0..40).all(|n| members.get(&n.to_string()).as_integer() == Some(n)));
        assert!(members.get("other").is_absent());
    }

    #[test]
    fn an_identity_does_not_depend_on_escapes() {
        let items = by_identity(
            parse(r#"[{"k":1,"n":"a"},{"k":1,"n":"\u003c"}]"#),
            &["n", "k"],
        );
        assert_eq!(
            items[&identity(parse(r#"{"n":"<","k":1}"#), &["n", "k"])].0,
            1
        );
    }
}
