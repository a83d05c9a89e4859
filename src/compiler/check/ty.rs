//! The checker's types, which carry a taint wherever they can hold text.

use std::fmt;
use std::rc::Rc;

use super::taint::Taint;
use crate::plan::Type;

#[derive(Clone)]
pub(super) enum Ty {
    /// The type of an expression whose error has been reported.
    Unknown,
    /// The type of a value that cannot exist, such as the item of an empty list.
    Never,
    None,
    Bool,
    Int,
    Float,
    Timestamp,
    Duration,
    Enum(Rc<str>, Rc<[String]>),
    String(Taint),
    /// One of several types that all print, as in `count or 'no'`.
    Scalar(Taint),
    /// One of several types with nothing in common, as in `items and name`. It can only be tested.
    Mixed,
    Json(Taint),
    Media(Taint),
    Messages(Taint),
    List(Rc<Ty>),
    Tuple(Rc<[Ty]>),
    /// The taint of the keys, and the type of the values.
    Map(Taint, Rc<Ty>),
    Optional(Rc<Ty>),
    /// A declared record's name, the taint that its fields start from, and optional fields known present.
    Record(Rc<str>, Taint, Rc<[String]>),
    /// A map literal, or a built-in record.
    Fields(Rc<[(String, Ty)]>),
}

impl Ty {
    pub fn list(item: Ty) -> Ty {
        Ty::List(Rc::new(item))
    }

    pub fn optional(self) -> Ty {
        match self {
            Ty::Unknown | Ty::None | Ty::Mixed | Ty::Optional(_) => self,
            Ty::Never => Ty::None,
            other => Ty::Optional(Rc::new(other)),
        }
    }

    /// The type with none excluded.
    pub fn present(&self) -> Ty {
        match self {
            Ty::Optional(inner) => (**inner).clone(),
            Ty::None => Ty::Never,
            other => other.clone(),
        }
    }

    /// Whether every use of this type is accepted.
    pub fn fits_anywhere(&self) -> bool {
        matches!(self, Ty::Unknown | Ty::Never)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Ty::Int | Ty::Float)
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Ty::String(_) | Ty::Enum(..))
    }

    pub fn is_key(&self) -> bool {
        self.is_string() || matches!(self, Ty::Int) || self.fits_anywhere()
    }

    pub fn is_scalar(&self) -> bool {
        self.is_number()
            || self.is_string()
            || matches!(self, Ty::Bool | Ty::Timestamp | Ty::Duration | Ty::Scalar(_))
    }

    pub fn scalar_taint(&self) -> Taint {
        match self {
            Ty::String(taint) | Ty::Scalar(taint) => taint.clone(),
            _ => Taint::default(),
        }
    }

    /// The joined taint of all text in the type, without the `trust=` that record fields and histories add.
    pub fn joined_taint(&self) -> Taint {
        self.taints().into_iter().fold(Taint::default(), |all, taint| all.join(taint))
    }

    /// The taint of each position that can hold text, from the outside in.
    pub fn taints(&self) -> Vec<&Taint> {
        self.own_taint().into_iter().chain(self.parts().into_iter().flat_map(Ty::taints)).collect()
    }

    /// The taint on the outermost type alone.
    pub fn own_taint(&self) -> Option<&Taint> {
        match self {
            Ty::String(taint)
            | Ty::Scalar(taint)
            | Ty::Json(taint)
            | Ty::Media(taint)
            | Ty::Messages(taint)
            | Ty::Map(taint, _)
            | Ty::Record(_, taint, _) => Some(taint),
            _ => None,
        }
    }

    /// The directly nested types.
    pub fn parts(&self) -> Vec<&Ty> {
        match self {
            Ty::List(inner) | Ty::Map(_, inner) | Ty::Optional(inner) => vec![inner],
            Ty::Tuple(items) => items.iter().collect(),
            Ty::Fields(fields) => fields.iter().map(|(_, ty)| ty).collect(),
            _ => Vec::new(),
        }
    }

    /// The number of types that make up this type, and their nesting depth.
    pub fn size(&self) -> (usize, usize) {
        let parts = self.parts().into_iter().map(Ty::size);
        parts.fold((1, 1), |(count, depth), (inner, below)| (count + inner, depth.max(below + 1)))
    }

    /// Whether JSON can represent a value of this type.
    pub fn is_data(&self) -> bool {
        !matches!(self, Ty::Mixed) && self.parts().into_iter().all(Ty::is_data)
    }

    pub fn map_taint(&self, change: &dyn Fn(&Taint) -> Taint) -> Ty {
        match self {
            Ty::String(taint) => Ty::String(change(taint)),
            Ty::Scalar(taint) => Ty::Scalar(change(taint)),
            Ty::Json(taint) => Ty::Json(change(taint)),
            Ty::Media(taint) => Ty::Media(change(taint)),
            Ty::Messages(taint) => Ty::Messages(change(taint)),
            Ty::Record(name, taint, present) => Ty::Record(name.clone(), change(taint), present.clone()),
            Ty::Map(keys, values) => Ty::Map(change(keys), Rc::new(values.map_taint(change))),
            other => other.with_parts(&|part| part.map_taint(change)),
        }
    }

    /// Forgets which optional fields are known to be present.
    pub fn unnarrowed(&self) -> Ty {
        match self {
            Ty::Record(name, taint, _) => Ty::Record(name.clone(), taint.clone(), Rc::default()),
            other => other.with_parts(&Ty::unnarrowed),
        }
    }

    fn with_parts(&self, change: &dyn Fn(&Ty) -> Ty) -> Ty {
        match self {
            Ty::Map(keys, values) => Ty::Map(keys.clone(), Rc::new(change(values))),
            Ty::List(item) => Ty::list(change(item)),
            Ty::Optional(inner) => Ty::Optional(Rc::new(change(inner))),
            Ty::Tuple(items) => Ty::Tuple(items.iter().map(change).collect()),
            Ty::Fields(fields) => {
                Ty::Fields(fields.iter().map(|(name, ty)| (name.clone(), change(ty))).collect())
            }
            whole => whole.clone(),
        }
    }

    /// The nearest type that a plan can store.
    pub fn to_plan_type(&self) -> Type {
        match self {
            Ty::Bool => Type::Bool,
            Ty::Int => Type::Int,
            Ty::Float => Type::Float,
            Ty::Timestamp => Type::Timestamp,
            Ty::Duration => Type::Duration,
            Ty::String(_) => Type::String,
            Ty::Media(_) => Type::Media,
            Ty::Messages(_) => Type::Messages,
            Ty::Enum(name, _) if **name == *ROLE => Type::String,
            Ty::Enum(name, _) | Ty::Record(name, ..) => Type::Named(name.to_string()),
            Ty::List(item) => Type::List(Box::new(item.to_plan_type())),
            Ty::Map(_, values) => Type::Map(Box::new(values.to_plan_type())),
            Ty::Optional(inner) => inner.to_plan_type().optional(),
            _ => Type::Json,
        }
    }

    pub fn role() -> Ty {
        Ty::Enum(ROLE.into(), ["system", "user", "assistant", "tool"].map(str::to_owned).into())
    }
}

/// The built-in enum of a message's role. No declared type can have this name.
const ROLE: &str = "message role";

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ty::Unknown | Ty::Never => f.write_str("_"),
            Ty::None => f.write_str("none"),
            Ty::Scalar(_) => f.write_str("mixed scalar"),
            Ty::Mixed => f.write_str("mixed"),
            Ty::Enum(name, _) => f.write_str(name),
            Ty::List(item) => write!(f, "list<{item}>"),
            Ty::Map(_, values) => write!(f, "map<{values}>"),
            Ty::Optional(inner) => write!(f, "{inner}?"),
            Ty::Tuple(items) => {
                write!(f, "({})", items.iter().map(Ty::to_string).collect::<Vec<_>>().join(", "))
            }
            Ty::Fields(fields) => {
                let names: Vec<_> = fields.iter().map(|(name, _)| name.as_str()).collect();
                write!(f, "{{{}}}", names.join(", "))
            }
            other => other.to_plan_type().fmt(f),
        }
    }
}
