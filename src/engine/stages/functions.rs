//! Every function that a plan can hold, under a name and a number that each node reads alike.
//!
//! A name alone is not enough: the optimizer brings in DataFusion's `sum` or
//! `max` where SQL means ours.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::not_impl_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateDefaults, TaskContext};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

use crate::engine::{floats, subquery};
use crate::functions::{self, operators};

#[derive(Debug)]
pub(super) struct Functions {
    pub scalars: Namesakes<ScalarUDF>,
    pub aggregates: Namesakes<AggregateUDF>,
    /// For the parts of a plan that are decoded by name.
    pub decoding: TaskContext,
}

impl Functions {
    pub fn new(state: &SessionState) -> Arc<Self> {
        let scalars = (state.scalar_functions().values().cloned())
            .chain([
                functions::fence(),
                floats::canonical(),
                subquery::single_row_check(),
            ])
            .chain(SessionStateDefaults::default_scalar_functions());
        let own = state.aggregate_functions();
        let extremes = ["min", "max"].into_iter().filter_map(|name| own.get(name));
        let aggregates = (own.values().cloned())
            .chain(extremes.cloned().map(operators::float_extreme))
            .chain(SessionStateDefaults::default_aggregate_functions());
        let scalars = Namesakes::new(scalars, ScalarUDF::name, operators::run_called);
        let firsts = scalars.by_name.iter();
        let firsts = firsts.map(|(name, all)| (name.clone(), Arc::clone(&all[0])));
        Arc::new(Self {
            decoding: TaskContext::new(
                None,
                String::new(),
                state.config().clone(),
                firsts.collect(),
                HashMap::new(),
                HashMap::new(),
                state.window_functions().clone(),
                Arc::clone(state.runtime_env()),
            ),
            scalars,
            aggregates: Namesakes::new(aggregates, AggregateUDF::name, |_| None),
        })
    }
}

#[derive(Debug)]
pub(super) struct Namesakes<F> {
    by_name: HashMap<String, Vec<Arc<F>>>,
    /// Makes a function whose name says all that it does.
    spelt_out: fn(&str) -> Option<Arc<F>>,
}

impl<F: PartialEq> Namesakes<F> {
    fn new(
        all: impl Iterator<Item = Arc<F>>,
        name: fn(&F) -> &str,
        spelt_out: fn(&str) -> Option<Arc<F>>,
    ) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for function in all {
            let namesakes = by_name.entry(name(&function).to_owned()).or_default();
            if !namesakes.contains(&function) {
                namesakes.push(function);
            }
        }
        Self { by_name, spelt_out }
    }

    fn called(&self, name: &str) -> Vec<Arc<F>> {
        let known = self.by_name.get(name).cloned();
        known.unwrap_or_else(|| Vec::from_iter((self.spelt_out)(name)))
    }

    pub fn number(&self, name: &str, function: &F) -> Result<u8> {
        let mut numbered = (0..).zip(self.called(name));
        let found = numbered.find(|(_, known)| **known == *function);
        found.map(|(number, _)| number).ok_or_else(|| unknown(name))
    }

    pub fn find(&self, name: &str, number: &[u8]) -> Result<Arc<F>> {
        let number = number.first().map_or(0, |&number| number.into());
        let found = self.called(name).into_iter().nth(number);
        found.ok_or_else(|| unknown(name))
    }
}

fn unknown(name: &str) -> datafusion::error::DataFusionError {
    not_impl_datafusion_err!("workers do not have the function {name}")
}
