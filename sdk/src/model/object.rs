//! The macro that declares a protocol object.

/// Declares a struct that maps to a JSON object with camel-case members.
///
/// An `Option` field is left out when `None`, a `Vec` field reads `null` as empty, and every struct ends
/// with `extra`, which holds the members that it does not name. Where the schema inherits members, a
/// line such as `..cacheable,` adds the same fields; the groups are listed below.
macro_rules! object {
    ($(#[$attr:meta])* pub struct $name:ident $(<$param:ident>)? { $($fields:tt)* }) => {
        object!(@ [$(#[$attr])* pub struct $name $(<$param>)?] [] $($fields)*);
    };

    (@ $head:tt $done:tt ..meta, $($rest:tt)*) => {
        object!(@ $head $done
            /// The `_meta` member: data for the protocol and its extensions.
            #[serde(rename = "_meta")]
            pub meta: Option<$crate::model::JsonObject>,
            $($rest)*
        );
    };
    (@ $head:tt $done:tt ..named, $($rest:tt)*) => {
        object!(@ $head $done
            /// The name that programs use, also shown to people if there is no title.
            pub name: String,
            /// The name to show to people.
            pub title: Option<String>,
            /// What this is for, told to a model or a person.
            pub description: Option<String>,
            $($rest)*
        );
    };
    (@ $head:tt $done:tt ..icons, $($rest:tt)*) => {
        object!(@ $head $done
            /// Images that a user interface may show for this.
            pub icons: Option<Vec<$crate::model::Icon>>,
            $($rest)*
        );
    };
    (@ $head:tt $done:tt ..annotated, $($rest:tt)*) => {
        object!(@ $head $done
            /// Hints on whom this is for and how much it matters.
            pub annotations: Option<$crate::model::Annotations>,
            ..meta,
            $($rest)*
        );
    };
    (@ $head:tt $done:tt ..retryable, $($rest:tt)*) => {
        object!(@ $head $done
            /// On a retry, the answers to [`input_requests`](crate::model::InputRequiredResult), under
            /// the same keys. An answer does not say what kind it is, so whoever asked decodes it.
            pub input_responses: Option<$crate::model::JsonObject>,
            /// On a retry, the state that the server handed out, unchanged.
            pub request_state: Option<String>,
            ..meta,
            $($rest)*
        );
    };
    (@ $head:tt $done:tt ..result, $($rest:tt)*) => {
        object!(@ $head $done
            /// `complete`, `input_required` or an extension's own kind. Absent means `complete`.
            pub result_type: Option<String>,
            ..meta,
            $($rest)*
        );
    };
    (@ $head:tt $done:tt ..cacheable, $($rest:tt)*) => {
        object!(@ $head $done
            /// For how many milliseconds the result stays fresh. Absent means 0.
            #[serde(default, deserialize_with = "crate::model::member::milliseconds")]
            pub ttl_ms: Option<u64>,
            /// Who may be served a cached copy.
            pub cache_scope: Option<$crate::model::CacheScope>,
            ..result,
            $($rest)*
        );
    };
    (@ $head:tt $done:tt ..page, $($rest:tt)*) => {
        object!(@ $head $done
            /// The cursor of the next page, if there is one.
            pub next_cursor: Option<String>,
            ..cacheable,
            $($rest)*
        );
    };

    (@ $head:tt [$($done:tt)*] $(#[$attr:meta])* pub $field:ident: Option<$ty:ty>, $($rest:tt)*) => {
        object!(@ $head [
            $($done)*
            $(#[$attr])*
            #[serde(skip_serializing_if = "Option::is_none")]
            pub $field: Option<$ty>,
        ] $($rest)*);
    };
    (@ $head:tt [$($done:tt)*] $(#[$attr:meta])* pub $field:ident: Vec<$ty:ty>, $($rest:tt)*) => {
        object!(@ $head [
            $($done)*
            $(#[$attr])*
            #[serde(deserialize_with = "crate::model::member::list")]
            pub $field: Vec<$ty>,
        ] $($rest)*);
    };
    (@ $head:tt [$($done:tt)*] $(#[$attr:meta])* pub $field:ident: $ty:ty, $($rest:tt)*) => {
        object!(@ $head [$($done)* $(#[$attr])* pub $field: $ty,] $($rest)*);
    };
    (@ [$($head:tt)*] [$($done:tt)*]) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        $($head)* {
            $($done)*
            /// Members that have no field of their own.
            #[serde(flatten)]
            pub extra: $crate::model::JsonObject,
        }
    };
}

pub(super) use object;
