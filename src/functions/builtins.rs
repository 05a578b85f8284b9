//! Which of the engine's functions SQL may call, and which of Dremio's it may not.

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;

use super::scalar::{Function, Param, Returns, Site};
use crate::error::ErrorKind;

#[rustfmt::skip]
const ALIKE: &[&str] = &[
    "coalesce", "ends_with", "get_field", "ifnull", "make_array", "map", "map_keys", "map_values",
    "named_struct", "nullif", "nvl", "pi", "starts_with",
    // Aggregates. Every window function is alike.
    "any_value", "bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "count", "grouping",
    "max", "min",
];

#[rustfmt::skip]
const REFUSED: &[(&[&str], &str)] = &[
    (&["hash", "hash32", "hash64", "hll"], "its values come from an algorithm of Dremio's own"),
    (&["contains"], "in Dremio it searches Elasticsearch. Use STRPOS or LIKE"),
    (&["decode"], "Dremio has no such function. Use CASE"),
    (&["maxdir", "mindir", "imaxdir", "imindir"], "compare with a subquery such as SELECT MAX(dir0)"),
    (&["is_member"], "there are no roles"),
    (
        &["aes_decrypt", "aes_encrypt", "geo_beyond", "geo_distance", "geo_nearby", "kvgen",
          "last_query_id", "mappify", "mask", "mask_first_n", "mask_hash", "mask_last_n",
          "mask_show_first_n", "mask_show_last_n", "normalize_string", "st_fromgeohash",
          "st_geohash", "to_utf8", "toascii"],
        "Gangway does not implement it",
    ),
];

pub(super) fn keep_those_alike(registry: &mut dyn FunctionRegistry) -> Result<()> {
    // Removing a name also removes its aliases, so those that stay are put back.
    let mut scalars = Vec::new();
    for name in registry.udfs() {
        scalars.extend(registry.deregister_udf(&name)?);
    }
    let mut aggregates = Vec::new();
    for name in registry.udafs() {
        aggregates.extend(registry.deregister_udaf(&name)?);
    }
    for scalar in scalars {
        if ALIKE.contains(&scalar.name()) {
            registry.register_udf(scalar)?;
        }
    }
    for aggregate in aggregates {
        if ALIKE.contains(&aggregate.name()) {
            registry.register_udaf(aggregate)?;
        }
    }
    Ok(())
}

pub(super) fn refusals() -> Vec<Function> {
    let refusal = |name: &'static str, reason: &'static str| {
        let name_in_sql = name.to_uppercase();
        let error =
            ErrorKind::Unsupported.error(format!("{name_in_sql} is not supported: {reason}"));
        let when_planned = error.clone();
        let returns = Returns::with(move |_: &Site| Err(when_planned.clone()));
        Function::new(name)
            .form(&[Param::Any], returns, move |_| Err(error.clone()))
            .optional(1)
            .repeating()
    };
    let groups = REFUSED.iter();
    groups
        .flat_map(|(names, reason)| names.iter().map(move |name| refusal(name, reason)))
        .collect()
}
