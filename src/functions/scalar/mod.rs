//! Declares a scalar function as a list of forms: what each takes, what it
//! gives, and how it is computed.
//!
//! Arguments are converted here by Dremio's casts, not by the engine's. So a
//! kernel sees one layout for each [`Param`], and computes in wide types.

mod cells;
mod compiled;
mod limits;
mod param;
mod rows;
mod site;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

pub use self::cells::{Output, Value, place_in};
pub use self::compiled::Compiler;
pub use self::limits::check_size;
pub use self::param::{Param, TEXT};
pub use self::rows::{Call, with_nulls};
pub use self::site::{Returns, Site};
use super::operators::kernel::{operand, outcome};
use super::operators::{cast_array, sql_name};
use crate::error::{Error, ErrorKind, Result};
use crate::functions::identity::known_by_name;

type Kernel = dyn Fn(&Call) -> Result<ArrayRef> + Send + Sync;
type Rewrite = dyn Fn(&[Expr], &SimplifyContext) -> Option<Expr> + Send + Sync;
type Preimage =
    dyn Fn(&[Expr], &ScalarValue, &SimplifyContext) -> Option<PreimageResult> + Send + Sync;

/// The most characters of a value that an error message repeats.
const QUOTED_LENGTH: usize = 80;

/// An error in computing a value.
pub fn failure(message: impl fmt::Display) -> Error {
    ErrorKind::Function.error(message)
}

/// The start of a user's text, for an error message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(QUOTED_LENGTH).collect();
    let shown = start.replace(char::is_control, "\u{FFFD}");
    format!(
        "'{shown}{}'",
        if start.len() < text.len() { "..." } else { "" }
    )
}

/// The text of an argument that is a literal.
pub fn literal_text(argument: &Expr) -> Option<&str> {
    argument.as_literal()?.try_as_str()?
}

/// Calls `function`. Where constants decide the type of its result, as in
/// `ROUND(price, 1 + 1)`, they are folded now, or the optimizer would change
/// that type later.
pub fn call(function: Arc<ScalarUDF>, mut args: Vec<Expr>) -> Expr {
    let ours = function.inner().downcast_ref::<Function>();
    if ours.is_some_and(|ours| ours.forms.iter().any(|form| form.returns.is_computed())) {
        args = args.into_iter().map(folded).collect();
    }
    Expr::ScalarFunction(ScalarFunction::new_udf(function, args))
}

fn folded(argument: Expr) -> Expr {
    let varies = |part: &Expr| {
        use Expr::{BinaryExpr, Cast, Literal, Negative, ScalarFunction};
        Ok(!matches!(
            part,
            BinaryExpr(_) | Cast(_) | Literal(..) | Negative(_) | ScalarFunction(_)
        ))
    };
    if argument.as_literal().is_some() || argument.exists(varies).unwrap_or(true) {
        return argument;
    }
    match ExprSimplifier::new(SimplifyContext::builder().build()).simplify(argument.clone()) {
        Ok(literal @ Expr::Literal(..)) => literal,
        _ => argument,
    }
}

/// Whether `expr` calls a function that fails on values which a query would
/// rule out beforehand, as in `ISDATE(s) AND YEAR(s) = 2024`.
pub fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    let Expr::ScalarFunction(call) = expr else {
        return false;
    };
    let Some(function) = call.func.inner().downcast_ref::<Function>() else {
        return false;
    };
    let types = call.args.iter().flat_map(|arg| arg.get_type(schema));
    let types: Vec<_> = types.collect();
    let parses = |form: &Form| {
        let mut given = call.args.iter().zip(&types).zip(form.params());
        given.any(|((arg, own), param)| param.parses(own) && arg.as_literal().is_none())
    };
    function.is_partial || function.form_for(&types).is_ok_and(parses)
}

struct Form {
    params: &'static [Param],
    /// How many of the last parameters may be left out.
    optional: usize,
    /// Whether the last parameter may be given many times.
    repeating: bool,
    returns: Returns,
    kernel: Box<Kernel>,
}

impl Form {
    fn params(&self) -> impl Iterator<Item = Param> {
        let last = self.params.last().filter(|_| self.repeating);
        self.params.iter().chain(last.into_iter().cycle()).copied()
    }

    /// How much converting `types` needs, if they fit at all.
    fn distance(&self, types: &[DataType]) -> Option<u32> {
        let too_many = types.len() > self.params.len() && !self.repeating;
        if too_many || types.len() + self.optional < self.params.len() {
            return None;
        }
        let pairs = types.iter().zip(self.params());
        pairs.map(|(own, param)| param.distance(own)).sum()
    }

    fn usage(&self) -> String {
        let required = self.params.len() - self.optional;
        let params = self
            .params
            .iter()
            .enumerate()
            .map(|(at, param)| match at < required {
                true => param.name().to_owned(),
                false => format!("[{}]", param.name()),
            });
        let more = self.repeating.then(|| "...".to_owned());
        format!("({})", params.chain(more).join(", "))
    }
}

pub struct Function {
    name: &'static str,
    aliases: Vec<String>,
    signature: Signature,
    forms: Vec<Form>,
    is_partial: bool,
    rewrite: Option<Box<Rewrite>>,
    preimage: Option<Box<Preimage>>,
}

impl Function {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            aliases: Vec::new(),
            signature: Signature::user_defined(Volatility::Immutable),
            forms: Vec::new(),
            is_partial: false,
            rewrite: None,
            preimage: None,
        }
    }

    pub fn also(mut self, aliases: &[&str]) -> Self {
        self.aliases = aliases.iter().map(|&alias| alias.to_owned()).collect();
        self
    }

    /// Marks a function that fails on some ordinary values. See [`can_fail`].
    pub fn partial(mut self) -> Self {
        self.is_partial = true;
        self
    }

    pub fn volatility(mut self, volatility: Volatility) -> Self {
        self.signature.volatility = volatility;
        self
    }

    /// Adds a form. Of two that fit the arguments equally well, the earlier is
    /// taken. The kernel's column is cast to the type that `returns` gives.
    pub fn form(
        mut self,
        params: &'static [Param],
        returns: impl Into<Returns>,
        kernel: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        self.forms.push(Form {
            params,
            optional: 0,
            repeating: false,
            returns: returns.into(),
            kernel: Box::new(kernel),
        });
        self
    }

    /// Adds a form that one of the engine's functions computes.
    pub fn engine_form(
        self,
        params: &'static [Param],
        returns: impl Into<Returns>,
        engine: Arc<ScalarUDF>,
    ) -> Self {
        self.form(params, returns, move |call| call.run(&engine))
    }

    /// Lets the last `count` parameters of the latest form be left out.
    pub fn optional(mut self, count: usize) -> Self {
        if let Some(form) = self.forms.last_mut() {
            form.optional = count;
        }
        self
    }

    /// Lets the last parameter of the latest form be given many times.
    pub fn repeating(mut self) -> Self {
        if let Some(form) = self.forms.last_mut() {
            form.repeating = true;
        }
        self
    }

    /// Offers the optimizer an expression of the same type and value.
    pub fn rewrite(
        mut self,
        rewrite: impl Fn(&[Expr], &SimplifyContext) -> Option<Expr> + Send + Sync + 'static,
    ) -> Self {
        self.rewrite = Some(Box::new(rewrite));
        self
    }

    /// Names the range of an argument that gives a value, so that comparing
    /// the function with a constant still prunes files.
    pub fn preimage(
        mut self,
        preimage: impl Fn(&[Expr], &ScalarValue, &SimplifyContext) -> Option<PreimageResult>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.preimage = Some(Box::new(preimage));
        self
    }

    fn form_for(&self, types: &[DataType]) -> Result<&Form> {
        let fitting = self
            .forms
            .iter()
            .filter_map(|form| Some((form.distance(types)?, form)));
        let best = fitting.min_by_key(|&(distance, _)| distance);
        best.map(|(_, form)| form).ok_or_else(|| {
            let name = self.name.trim_start_matches("drill_").to_uppercase();
            let given = types.iter().map(sql_name).join(", ");
            let usage = self.forms.iter().map(Form::usage).unique().join(" or ");
            ErrorKind::Validation.error(format!(
                "Cannot apply {name} to ({given}). It takes {usage}"
            ))
        })
    }

    fn result_type(
        &self,
        types: &[DataType],
        literals: &[Option<&ScalarValue>],
    ) -> Result<DataType> {
        let form = self.form_for(types)?;
        let types = types.iter().zip(form.params());
        form.returns.resolve(&Site {
            name: self.name,
            types: types.map(|(own, param)| param.type_for(own)).collect(),
            literals,
        })
    }

    fn compute(&self, input: &ScalarFunctionArgs, rows: usize) -> Result<ArrayRef> {
        let result = input.return_type();
        if rows == 0 {
            return Ok(new_empty_array(result));
        }
        let types: Vec<_> = input.args.iter().map(ColumnarValue::data_type).collect();
        let form = self.form_for(&types)?;
        let args = input.args.iter().zip(form.params());
        let args = args.map(|(value, param)| param.convert(&operand(value)?));
        let call = Call::new(args.collect::<Result<_>>()?, rows, input);
        cast_array(&(form.kernel)(&call)?, result)
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Only gives a type to NULL and `?`. The engine would bury an error from
    /// here, so arguments that do not fit are reported with the result's type.
    fn coerce_types(&self, types: &[DataType]) -> EngineResult<Vec<DataType>> {
        let Ok(form) = self.form_for(types) else {
            return Ok(types.to_vec());
        };
        let typed = |(own, param): (&DataType, Param)| match own {
            DataType::Null => param.type_for_null(types),
            _ => own.clone(),
        };
        Ok(types.iter().zip(form.params()).map(typed).collect())
    }

    fn return_type(&self, types: &[DataType]) -> EngineResult<DataType> {
        Ok(self.result_type(types, &[])?)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> EngineResult<FieldRef> {
        let types = call
            .arg_fields
            .iter()
            .map(|field| field.data_type().clone());
        let result = self.result_type(&types.collect::<Vec<_>>(), call.scalar_arguments)?;
        Ok(Field::new(self.name, result, true).into())
    }

    fn invoke_with_args(&self, input: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        if self.signature.volatility == Volatility::Volatile {
            return Ok(self.compute(&input, input.number_rows)?.into());
        }
        let rows = input.args.iter().find_map(|value| match value {
            ColumnarValue::Array(column) => Some(column.len()),
            ColumnarValue::Scalar(_) => None,
        });
        outcome(self.compute(&input, rows.unwrap_or(1))?, &input.args)
    }

    fn simplify(
        &self,
        args: Vec<Expr>,
        info: &SimplifyContext,
    ) -> EngineResult<ExprSimplifyResult> {
        Ok(
            match self
                .rewrite
                .as_ref()
                .and_then(|rewrite| rewrite(&args, info))
            {
                Some(simpler) => ExprSimplifyResult::Simplified(simpler),
                None => ExprSimplifyResult::Original(args),
            },
        )
    }

    fn preimage(
        &self,
        args: &[Expr],
        other: &Expr,
        info: &SimplifyContext,
    ) -> EngineResult<PreimageResult> {
        let known = self.preimage.as_ref().zip(other.as_literal());
        let range = known.and_then(|(preimage, value)| preimage(args, value, info));
        Ok(range.unwrap_or(PreimageResult::None))
    }
}

known_by_name!(Function);
