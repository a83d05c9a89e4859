//! Types as the checker sees them: with a label wherever text can be.

use std::fmt;
use std::rc::Rc;

use super::taint::Taint;
use crate::plan::Type;

#[derive(Clone, Debug)]
pub(super) enum Ty {
    /// The type of a mistake that has been reported.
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
    /// The label of its keys, and its values.
    Map(Taint, Rc<Ty>),
    Optional(Rc<Ty>),
    /// A declared record, the label that its fields start from, and the optional ones known to be there.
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

    /// The type once it is known not to be none.
    pub fn present(&self) -> Ty {
        match self {
            Ty::Optional(inner) => (**inner).clone(),
            Ty::None => Ty::Never,
            other => other.clone(),
        }
    }

    /// Whether nothing can be wrong with a use of it.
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

    /// The label of a scalar.
    pub fn text(&self) -> Taint {
        match self {
            Ty::String(label) | Ty::Scalar(label) => label.clone(),
            _ => Taint::default(),
        }
    }

    /// The label of all its text, leaving aside what its type lowers by itself, as a record's fields do.
    pub fn own_label(&self) -> Taint {
        self.labels().into_iter().fold(Taint::default(), |all, label| all.join(label))
    }

    /// The label of each place in it that can hold text, from the outside in.
    pub fn labels(&self) -> Vec<&Taint> {
        let own = match self {
            Ty::String(label)
            | Ty::Scalar(label)
            | Ty::Json(label)
            | Ty::Media(label)
            | Ty::Messages(label)
            | Ty::Map(label, _)
            | Ty::Record(_, label, _) => Some(label),
            _ => None,
        };
        own.into_iter().chain(self.parts().into_iter().flat_map(Ty::labels)).collect()
    }

    /// The types directly inside it.
    pub fn parts(&self) -> Vec<&Ty> {
        match self {
            Ty::List(inner) | Ty::Map(_, inner) | Ty::Optional(inner) => vec![inner],
            Ty::Tuple(items) => items.iter().collect(),
            Ty::Fields(fields) => fields.iter().map(|(_, ty)| ty).collect(),
            _ => Vec::new(),
        }
    }

    /// How many types it is made of, and how deep they nest.
    pub fn size(&self) -> (usize, usize) {
        let parts = self.parts().into_iter().map(Ty::size);
        parts.fold((1, 1), |(count, depth), (inner, below)| (count + inner, depth.max(below + 1)))
    }

    /// Whether JSON can hold it.
    pub fn is_data(&self) -> bool {
        !matches!(self, Ty::Mixed) && self.parts().into_iter().all(Ty::is_data)
    }

    pub fn relabel(&self, change: &dyn Fn(&Taint) -> Taint) -> Ty {
        match self {
            Ty::String(label) => Ty::String(change(label)),
            Ty::Scalar(label) => Ty::Scalar(change(label)),
            Ty::Json(label) => Ty::Json(change(label)),
            Ty::Media(label) => Ty::Media(change(label)),
            Ty::Messages(label) => Ty::Messages(change(label)),
            Ty::Record(name, label, present) => Ty::Record(name.clone(), change(label), present.clone()),
            Ty::Map(keys, values) => Ty::Map(change(keys), Rc::new(values.relabel(change))),
            other => other.with_parts(&|part| part.relabel(change)),
        }
    }

    /// Forgets which optional fields are known to be there.
    pub fn unnarrowed(&self) -> Ty {
        match self {
            Ty::Record(name, label, _) => Ty::Record(name.clone(), label.clone(), Rc::default()),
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

    /// The nearest type that a plan can spell.
    pub fn written(&self) -> Type {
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
            Ty::List(item) => Type::List(Box::new(item.written())),
            Ty::Map(_, values) => Type::Map(Box::new(values.written())),
            Ty::Optional(inner) => inner.written().optional(),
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
                write!(
                    f,
                    "{{{}}}",
                    fields.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
                )
            }
            other => other.written().fmt(f),
        }
    }
}
