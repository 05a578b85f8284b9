//! Operators, by precedence climbing, and the operands between them.

use datafusion::logical_expr::Operator;
use datafusion::logical_expr::expr::SetQuantifier;
use itertools::Itertools;

use super::Parser;
use crate::error::Result;
use crate::sql::ast::{Case, Expr, ExprKind, Like, Set};
use crate::sql::lexer::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// BETWEEN, IN and LIKE.
    Membership,
    Sum,
    /// Also `||`, as in Dremio.
    Product,
    Sign,
    Postfix,
}

const NILADIC: [&str; 10] = [
    "CURRENT_DATE",
    "CURRENT_TIME",
    "CURRENT_TIMESTAMP",
    "LOCALTIME",
    "LOCALTIMESTAMP",
    "CURRENT_SCHEMA",
    "CURRENT_USER",
    "SESSION_USER",
    "SYSTEM_USER",
    "USER",
];

const MEMBERSHIP_WORDS: [&str; 5] = ["IN", "BETWEEN", "LIKE", "ILIKE", "SIMILAR"];

fn binary_operator(symbol: &str) -> Option<(Operator, Precedence)> {
    Some(match symbol {
        "=" => (Operator::Eq, Precedence::Comparison),
        "<>" | "!=" => (Operator::NotEq, Precedence::Comparison),
        "<" => (Operator::Lt, Precedence::Comparison),
        "<=" => (Operator::LtEq, Precedence::Comparison),
        ">" => (Operator::Gt, Precedence::Comparison),
        ">=" => (Operator::GtEq, Precedence::Comparison),
        "+" => (Operator::Plus, Precedence::Sum),
        "-" => (Operator::Minus, Precedence::Sum),
        "*" => (Operator::Multiply, Precedence::Product),
        "/" => (Operator::Divide, Precedence::Product),
        "%" => (Operator::Modulo, Precedence::Product),
        "||" => (Operator::StringConcat, Precedence::Product),
        _ => return None,
    })
}

fn negate_if(negated: bool, test: ExprKind, at: usize) -> ExprKind {
    if negated {
        ExprKind::Not(Box::new(test.at(at)))
    } else {
        test
    }
}

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Lowest)
    }

    /// Stops at the first operator that binds no tighter than `floor`.
    pub(super) fn expr_above(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(|parser| {
            let at = parser.at();
            let mut left = parser.operand()?.at(at);
            while let Some(precedence) = parser.next_precedence().filter(|own| *own > floor) {
                left = parser.operation(left, precedence)?.at(at);
                parser.deepen()?;
            }
            Ok(left)
        })
    }

    fn next_precedence(&self) -> Option<Precedence> {
        let token = self.peek();
        if token.kind == Kind::Symbol {
            let postfix = token
                .is_any(&["[", ".", "::"])
                .then_some(Precedence::Postfix);
            return binary_operator(token.text).map(|(_, own)| own).or(postfix);
        }
        let word = self.ahead(usize::from(token.is("NOT")));
        let words = [
            ("OR", Precedence::Or),
            ("AND", Precedence::And),
            ("IS", Precedence::Is),
        ];
        let own = words
            .iter()
            .find(|(word, _)| token.is(word))
            .map(|(_, own)| *own);
        own.or(word
            .is_any(&MEMBERSHIP_WORDS)
            .then_some(Precedence::Membership))
    }

    fn operation(&mut self, left: Expr, precedence: Precedence) -> Result<ExprKind> {
        match precedence {
            Precedence::Or => self.chain(left, "OR", Operator::Or, precedence),
            Precedence::And => self.chain(left, "AND", Operator::And, precedence),
            Precedence::Is => self.is_test(left),
            Precedence::Membership => self.membership(left),
            Precedence::Postfix => self.postfix(left),
            _ => self.binary(left),
        }
    }

    fn chain(
        &mut self,
        first: Expr,
        word: &str,
        operator: Operator,
        precedence: Precedence,
    ) -> Result<ExprKind> {
        let mut terms = vec![first];
        while self.eat(word) {
            terms.push(self.expr_above(precedence)?);
        }
        Ok(ExprKind::Chain(operator, terms))
    }

    fn binary(&mut self, left: Expr) -> Result<ExprKind> {
        let (operator, precedence) =
            binary_operator(self.peek().text).ok_or_else(|| self.expected("an operator"))?;
        self.advance();
        if precedence == Precedence::Comparison
            && let Some(quantifier) = self.quantifier()
        {
            return Ok(ExprKind::Quantified {
                value: Box::new(left),
                operator,
                quantifier,
                set: self.set_of_values()?,
            });
        }
        Ok(ExprKind::Binary(
            Box::new(left),
            operator,
            Box::new(self.expr_above(precedence)?),
        ))
    }

    fn quantifier(&mut self) -> Option<SetQuantifier> {
        let words = [
            ("ANY", SetQuantifier::Any),
            ("SOME", SetQuantifier::Any),
            ("ALL", SetQuantifier::All),
        ];
        self.ahead(1).is("(").then(|| self.choose(&words))?
    }

    fn set_of_values(&mut self) -> Result<Set> {
        if self.sees_bracketed_query() {
            return self.bracketed_query().map(Set::Query);
        }
        self.bracketed(Self::values).map(Set::List)
    }

    fn is_test(&mut self, value: Expr) -> Result<ExprKind> {
        self.advance();
        let (at, negated, value) = (value.at, self.eat("NOT"), Box::new(value));
        if self.eat("DISTINCT FROM") {
            let operator = if negated {
                Operator::IsNotDistinctFrom
            } else {
                Operator::IsDistinctFrom
            };
            return Ok(ExprKind::Binary(
                value,
                operator,
                Box::new(self.expr_above(Precedence::Comparison)?),
            ));
        }
        let truths = [
            ("NULL", None),
            ("UNKNOWN", None),
            ("TRUE", Some(true)),
            ("FALSE", Some(false)),
        ];
        let truth = self
            .choose(&truths)
            .ok_or_else(|| self.expected("NULL, TRUE, FALSE or DISTINCT FROM"))?;
        Ok(negate_if(negated, ExprKind::Is(value, truth), at))
    }

    fn membership(&mut self, value: Expr) -> Result<ExprKind> {
        let (at, negated) = (value.at, self.eat("NOT"));
        let test = if self.eat("IN") {
            let set = self.set_of_values()?;
            ExprKind::Quantified {
                value: Box::new(value),
                operator: Operator::Eq,
                quantifier: SetQuantifier::Any,
                set,
            }
        } else if self.eat("BETWEEN") {
            let symmetric = self
                .choose(&[("SYMMETRIC", true), ("ASYMMETRIC", false)])
                .unwrap_or(false);
            let low = self.expr_above(Precedence::Membership)?;
            self.expect("AND")?;
            let bounds = Box::new([low, self.expr_above(Precedence::Membership)?]);
            ExprKind::Between {
                value: Box::new(value),
                bounds,
                symmetric,
            }
        } else {
            return self.like(value, negated);
        };
        Ok(negate_if(negated, test, at))
    }

    fn like(&mut self, value: Expr, negated: bool) -> Result<ExprKind> {
        let function = match self.choose(&[("LIKE", "like"), ("ILIKE", "ilike")]) {
            Some(function) => function,
            None => self.expect("SIMILAR TO").map(|()| "similar_to")?,
        };
        let (quantifier, patterns) = match self.quantifier() {
            Some(quantifier) => (quantifier, self.bracketed_list(Self::expr)?),
            None => (
                SetQuantifier::Any,
                vec![self.expr_above(Precedence::Membership)?],
            ),
        };
        let braced = self.sees("{ ESCAPE") && self.eat("{");
        let escape = self.after("ESCAPE", |parser| parser.expr_above(Precedence::Membership))?;
        if braced {
            self.expect("}")?;
        }
        Ok(ExprKind::Like(Box::new(Like {
            function,
            value,
            negated,
            quantifier,
            patterns,
            escape,
        })))
    }

    fn postfix(&mut self, value: Expr) -> Result<ExprKind> {
        let key = match self.advance().text {
            "::" => return Ok(ExprKind::Cast(Box::new(value), self.type_name()?)),
            "." => self
                .any_name()
                .map(|member| ExprKind::text(member.text).at(member.at))?,
            _ => {
                let index = self.expr()?;
                self.expect("]").map(|()| index)?
            }
        };
        Ok(ExprKind::call("item", vec![value, key]))
    }

    fn operand(&mut self) -> Result<ExprKind> {
        if let Some(literal) = self.literal()? {
            return Ok(literal);
        }
        let token = self.peek();
        if token.kind == Kind::Symbol {
            return self.symbol_operand();
        }
        if self.eat("NOT") {
            Ok(ExprKind::Not(Box::new(self.expr_above(Precedence::Not)?)))
        } else if self.eat("CASE") {
            self.case()
        } else if self.sees("EXISTS (") {
            self.advance();
            self.bracketed_query().map(ExprKind::Exists)
        } else if self.sees_call() {
            self.call()
        } else if let Some(function) = self.choose(&[("ARRAY [", "make_array"), ("MAP [", "map")]) {
            self.collection(function)
        } else if token.is_any(&NILADIC) && !self.ahead(1).is(".") {
            Ok(ExprKind::Niladic(self.advance().text.to_owned()))
        } else if self.sees_name() {
            self.path().map(ExprKind::Name)
        } else {
            Err(self.expected("a value"))
        }
    }

    fn symbol_operand(&mut self) -> Result<ExprKind> {
        if self.eat("-") {
            Ok(ExprKind::Negate(Box::new(
                self.expr_above(Precedence::Sign)?,
            )))
        } else if self.eat("+") {
            Ok(self.expr_above(Precedence::Sign)?.kind)
        } else if self.eat("?") {
            self.references.parameters += 1;
            Ok(ExprKind::Parameter(self.references.parameters - 1))
        } else if self.eat("{ FN") {
            let call = self.escaped_call()?;
            self.expect("}").map(|()| call)
        } else if self.sees_bracketed_query() {
            self.bracketed_query().map(ExprKind::Subquery)
        } else if self.sees("(") {
            match <[Expr; 1]>::try_from(self.bracketed_list(Self::expr)?) {
                Ok([only]) => self.qualified_difference(only),
                Err(values) => Ok(ExprKind::Row(values)),
            }
        } else {
            Err(self.expected("a value"))
        }
    }

    fn case(&mut self) -> Result<ExprKind> {
        let subject = (!self.sees("WHEN")).then(|| self.expr()).transpose()?;
        self.expect("WHEN")?;
        let branches = self.separated("WHEN", |parser| {
            let tests = if subject.is_some() {
                parser.list(Self::expr)?
            } else {
                vec![parser.expr()?]
            };
            parser.expect("THEN")?;
            Ok((tests, parser.expr()?))
        })?;
        let otherwise = self.after("ELSE", Self::expr)?;
        self.expect("END")?;
        Ok(ExprKind::Case(Box::new(Case {
            subject,
            branches,
            otherwise,
        })))
    }

    /// The rest of `ARRAY[a, b]` or `MAP[key, value, key, value]`.
    fn collection(&mut self, function: &str) -> Result<ExprKind> {
        let at = self.at();
        let elements = if self.sees("]") {
            Vec::new()
        } else {
            self.values()?
        };
        self.expect("]")?;
        if function != "map" {
            return Ok(ExprKind::call(function, elements));
        }
        if elements.len() % 2 == 1 {
            return Err(self.error(at, "MAP needs a value for each key"));
        }
        let (keys, values) = elements.into_iter().tuples().unzip();
        let lists = [keys, values].map(|list| ExprKind::call("make_array", list).at(at));
        Ok(ExprKind::call(function, lists.into()))
    }
}
