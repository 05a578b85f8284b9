//! An aggregate made of others that run side by side, and a last step that
//! turns their results into one. Null values are skipped.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::ordering;
use crate::error::ErrorKind;
use crate::functions::identity::known_by_name;
use crate::functions::operators::sql_name;

type Finish = fn(&[ArrayRef], &Settings) -> crate::error::Result<ArrayRef>;

pub(super) struct Types {
    pub(super) arguments: Vec<DataType>,
    pub(super) result: DataType,
}

/// What the last step knows about the call.
pub(super) struct Settings {
    /// The second argument, or null.
    pub(super) constant: ScalarValue,
    pub(super) descending: bool,
}

/// What `WITHIN GROUP (ORDER BY ..)` means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Nothing,
    /// The order of the list that the one part collects.
    OfRows,
    /// It names the first argument, which the last step sorts.
    OfValues,
}

#[derive(Clone)]
pub(super) struct Composed {
    name: &'static str,
    aliases: Vec<String>,
    signature: Signature,
    parts: Vec<Arc<AggregateUDF>>,
    types: fn(&[DataType]) -> Option<Types>,
    finish: Finish,
    order: Order,
    has_setting: bool,
    never_null: bool,
    takes_distinct: bool,
}

impl Composed {
    pub(super) fn new(
        name: &'static str,
        parts: Vec<Arc<AggregateUDF>>,
        types: fn(&[DataType]) -> Option<Types>,
    ) -> Self {
        Self {
            name,
            aliases: Vec::new(),
            signature: Signature::user_defined(Volatility::Immutable),
            parts,
            types,
            finish: |results, _| Ok(Arc::clone(&results[0])),
            order: Order::Nothing,
            has_setting: false,
            never_null: false,
            takes_distinct: true,
        }
    }

    pub(super) fn also(self, aliases: &[&str]) -> Self {
        let aliases = aliases.iter().map(|&alias| alias.to_owned()).collect();
        Self { aliases, ..self }
    }

    pub(super) fn finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    pub(super) fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// The second argument is a constant for the last step, hidden from the parts.
    pub(super) fn with_setting(self) -> Self {
        Self {
            has_setting: true,
            ..self
        }
    }

    /// No rows give zero or an empty list.
    pub(super) fn never_null(self) -> Self {
        Self {
            never_null: true,
            ..self
        }
    }

    /// Refuses DISTINCT, which the parts would ignore.
    pub(super) fn without_distinct(self) -> Self {
        Self {
            takes_distinct: false,
            ..self
        }
    }

    fn for_parts<'a, T>(&self, arguments: &'a [T]) -> &'a [T] {
        if self.has_setting {
            &arguments[..1]
        } else {
            arguments
        }
    }

    /// Splits sort keys into those packed with the values, and those that the
    /// part sorts by itself, as it must with DISTINCT.
    fn sort_keys<'a, T>(&self, keys: &'a [T], is_distinct: bool) -> (&'a [T], &'a [T]) {
        match (self.order, is_distinct) {
            (Order::OfRows, false) => (keys, &[]),
            (Order::OfRows, true) => (&[], keys),
            _ => (&[], &[]),
        }
    }

    fn part_fields(&self, arguments: &[FieldRef], packed: Vec<DataType>) -> Vec<FieldRef> {
        match packed.is_empty() {
            true => self.for_parts(arguments).to_vec(),
            false => vec![ordering::packed_field(&arguments[0], packed)],
        }
    }

    fn ask_part<T>(
        &self,
        part: &AggregateUDF,
        args: &AccumulatorArgs,
        ask: fn(&AggregateUDF, AccumulatorArgs) -> T,
    ) -> Result<T> {
        let (packed, order_bys) = self.sort_keys(args.order_bys, args.is_distinct);
        let packed = packed.iter().map(|key| key.expr.data_type(args.schema));
        let expr_fields = &self.part_fields(args.expr_fields, packed.try_collect()?);
        let args = AccumulatorArgs {
            return_field: part.return_field(expr_fields)?,
            ignore_nulls: true,
            order_bys,
            exprs: self.for_parts(args.exprs),
            expr_fields,
            ..args.clone()
        };
        Ok(ask(part, args))
    }

    fn part_state(&self, part: &AggregateUDF, args: &StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let (packed, ordering_fields) = self.sort_keys(args.ordering_fields, args.is_distinct);
        let packed = packed.iter().map(|key| key.data_type().clone());
        let input_fields = &self.part_fields(args.input_fields, packed.collect());
        part.state_fields(StateFieldsArgs {
            name: args.name,
            input_fields,
            return_field: part.return_field(input_fields)?,
            ordering_fields,
            is_distinct: args.is_distinct,
        })
    }

    fn start<A>(
        &self,
        args: &AccumulatorArgs,
        create: fn(&AggregateUDF, AccumulatorArgs) -> Result<A>,
    ) -> Result<Box<Running<A>>> {
        if args.is_distinct && !self.takes_distinct {
            let message = format!(
                "{} with DISTINCT is not supported",
                self.name.to_uppercase()
            );
            return Err(ErrorKind::Unsupported.error(message).into());
        }
        let setting = args.exprs.get(1).filter(|_| self.has_setting);
        let constant = match setting.map(|setting| setting.downcast_ref::<Literal>()) {
            None => ScalarValue::Null,
            Some(Some(literal)) => literal.value().clone(),
            Some(None) => {
                let message = format!(
                    "{} needs a constant beside its values",
                    self.name.to_uppercase()
                );
                return Err(ErrorKind::Validation.error(message).into());
            }
        };
        let parts = self
            .parts
            .iter()
            .map(|part| self.ask_part(part, args, create)?);
        let (packed, _) = self.sort_keys(args.order_bys, args.is_distinct);
        Ok(Box::new(Running {
            parts: parts.collect::<Result<_>>()?,
            hides_second: setting.is_some(),
            order: self.order,
            packed_order: packed.iter().map(|key| key.options).collect(),
            finish: self.finish,
            settings: Settings {
                constant,
                descending: args
                    .order_bys
                    .first()
                    .is_some_and(|key| key.options.descending),
            },
        }))
    }
}

impl AggregateUDFImpl for Composed {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Arguments that do not fit are refused in `return_type`, whose errors
    /// the engine passes on as they are.
    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok((self.types)(given).map_or_else(|| given.to_vec(), |types| types.arguments))
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        (self.types)(given)
            .map(|types| types.result)
            .ok_or_else(|| {
                let (name, given) = (
                    self.name.to_uppercase(),
                    given.iter().map(sql_name).join(", "),
                );
                ErrorKind::Validation
                    .error(format!("Cannot apply {name} to ({given})"))
                    .into()
            })
    }

    fn default_value(&self, result: &DataType) -> Result<ScalarValue> {
        match self.never_null {
            true => ScalarValue::new_default(result),
            false => ScalarValue::try_from(result),
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.parts
            .iter()
            .map(|part| self.part_state(part, &args))
            .flatten_ok()
            .collect()
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.start(&args, AggregateUDF::accumulator)?)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.start(&args, AggregateUDF::create_sliding_accumulator)?)
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.parts.iter().all(|part| {
            self.ask_part(part, &args, AggregateUDF::groups_accumulator_supported)
                .unwrap_or(false)
        })
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.start(&args, AggregateUDF::create_groups_accumulator)?)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match self.order {
            Order::Nothing => AggregateOrderSensitivity::Insensitive,
            // Were it insensitive, its plan would reach a worker without its direction.
            Order::OfRows | Order::OfValues => AggregateOrderSensitivity::Beneficial,
        }
    }

    /// It sorts for itself, whatever order the rows come in.
    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn supports_within_group_clause(&self) -> bool {
        self.order == Order::OfValues
    }
}

known_by_name!(Composed);

/// The parts at work. Where there are several, each has as many columns of state.
struct Running<A> {
    parts: Vec<A>,
    hides_second: bool,
    order: Order,
    packed_order: Vec<SortOptions>,
    finish: Finish,
    settings: Settings,
}

impl<A> Running<A> {
    fn for_parts(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let mut values = values.to_vec();
        if self.order == Order::OfValues {
            values.truncate(1);
        } else if self.hides_second {
            values.remove(1);
        }
        Ok(match self.packed_order.is_empty() {
            true => values,
            false => vec![ordering::pack(values)?],
        })
    }

    fn with_states<'a>(
        &'a mut self,
        states: &'a [ArrayRef],
    ) -> impl Iterator<Item = (&'a mut A, &'a [ArrayRef])> {
        let width = states.len() / self.parts.len();
        self.parts.iter_mut().zip(states.chunks(width))
    }

    fn finished(&mut self, result: impl FnMut(&mut A) -> Result<ArrayRef>) -> Result<ArrayRef> {
        let mut results: Vec<_> = self.parts.iter_mut().map(result).try_collect()?;
        if !self.packed_order.is_empty() {
            results[0] = ordering::unpack(&results[0], &self.packed_order)?;
        }
        Ok((self.finish)(&results, &self.settings)?)
    }
}

impl fmt::Debug for Running<Box<dyn Accumulator>> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.parts.fmt(out)
    }
}

impl Accumulator for Running<Box<dyn Accumulator>> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = self.for_parts(values)?;
        self.parts
            .iter_mut()
            .try_for_each(|part| part.update_batch(&values))
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = self.for_parts(values)?;
        self.parts
            .iter_mut()
            .try_for_each(|part| part.retract_batch(&values))
    }

    fn supports_retract_batch(&self) -> bool {
        self.parts.iter().all(|part| part.supports_retract_batch())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.with_states(states)
            .try_for_each(|(part, state)| part.merge_batch(state))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.parts
            .iter_mut()
            .map(|part| part.state())
            .flatten_ok()
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.finished(|part| part.evaluate()?.to_array())?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.parts.iter().map(|part| part.size()).sum::<usize>()
    }
}

impl GroupsAccumulator for Running<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let values = self.for_parts(values)?;
        self.parts
            .iter_mut()
            .try_for_each(|part| part.update_batch(&values, groups, filter, group_count))
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.with_states(states)
            .try_for_each(|(part, state)| part.merge_batch(state, groups, group_count))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.parts
            .iter_mut()
            .map(|part| part.state(emit_to))
            .flatten_ok()
            .collect()
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let values = self.for_parts(values)?;
        self.parts
            .iter()
            .map(|part| part.convert_to_state(&values, filter))
            .flatten_ok()
            .collect()
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.finished(|part| part.evaluate(emit_to))
    }

    fn size(&self) -> usize {
        self.parts.iter().map(|part| part.size()).sum()
    }
}
