//! The lists that a detector's parts are chosen from.

/// An enum over types that implement one trait, to which it dereferences. In a file, `tag` names the type.
///
/// It also defines the macro `each!`, which gives the array of an expression's values with `Part` as each type in turn.
macro_rules! parts {
    ($(#[$doc:meta])* $list:ident: $behaviour:ident, tag $tag:literal, [$($module:ident::$part:ident),+ $(,)?]) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(tag = $tag, rename_all = "lowercase")]
        pub enum $list {
            $($part($module::$part)),+
        }

        impl $list {
            /// As a file has it.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$part(_) => stringify!($module)),+
                }
            }
        }

        impl std::ops::Deref for $list {
            type Target = dyn $behaviour;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$part(part) => part),+
                }
            }
        }

        $(impl From<$module::$part> for $list {
            fn from(part: $module::$part) -> Self {
                Self::$part(part)
            }
        })+

        macro_rules! each {
            ($value:expr) => {
                [$({
                    type Part = $module::$part;
                    $value
                }),+]
            };
        }
    };
}

pub(super) use parts;
