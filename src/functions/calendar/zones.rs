//! Time zones by name, abbreviation or offset, and `CONVERT_TIMEZONE`.

use chrono::{DateTime, Datelike, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

use super::out_of_range;
use super::unit::{HOUR_MILLIS, MINUTE_MILLIS};
use crate::error::Result;
use crate::functions::operators::{DAY_MILLIS, TIMESTAMP};
use crate::functions::scalar::Param::{Text, Timestamp};
use crate::functions::scalar::{Compiler, Function, failure, quoted};

/// Minutes east of UTC, with the abbreviations that Dremio reads so. They come
/// before zone names: `CET` has no summer time, and `IST` is Israel's.
const ABBREVIATIONS: &[(i64, &str)] = &[
    (-660, "NUT"),
    (-600, "CKT HST TAHT"),
    (-570, "MART"),
    (-540, "AKST GAMT"),
    (-480, "AKDT PST"),
    (-420, "MST PDT"),
    (-360, "CST EASST EAST GALT MDT"),
    (-300, "ACT CDT COT EST PET"),
    (-240, "AMT AST BOT CLT EDT GYT PYT VET"),
    (-210, "NFT NST"),
    (
        -180,
        "ADT ARST ART BRA BRT CLST FKST FKT GFT PMST PYST UYT WGT",
    ),
    (-150, "NDT"),
    (-120, "BRST FNT PMDT UYST WGST"),
    (-60, "AZOT EGT FNST"),
    (0, "AZOST EGST GMT UCT UT UTC WET Z ZULU"),
    (60, "BST CET MET MEZ WAT WETDST"),
    (120, "BDST CEST CETDST EET IST MEST METDST SAST"),
    (180, "EAT EEST EETDST FET IDT MSK VOLT"),
    (210, "IRT"),
    (240, "AMST AZST AZT GEST GET MSD MUT RET SCT"),
    (270, "AFT"),
    (300, "MAWT MUST MVT PKT TFT TJT TMT UZT YEKT"),
    (330, "LKT"),
    (345, "NPT"),
    (
        360,
        "ALMT BDT BTT IOT KGST KGT OMSST OMST PKST UZST XJT YEKST",
    ),
    (390, "MMT"),
    (420, "ALMST CXT DAVT ICT KRAST KRAT NOVST NOVT WAST"),
    (
        480,
        "AWST BNT BORT CCT HKT IRKST IRKT MYT PHT SGT ULAT WADT",
    ),
    (525, "ACWST"),
    (540, "AWSST JAYT JST KST PWT ULAST WDT YAKST YAKT"),
    (570, "ACST CAST"),
    (600, "AEST CHUT DDUT KDT LIGT MPT PGT TRUT VLAST VLAT YAPT"),
    (630, "ACDT ACSST CADT LHDT LHST SADT"),
    (660, "AEDT AESST KOST MAGST MAGT PONT VUT"),
    (
        720,
        "ANAST ANAT FJT GILT MHT NZST NZT PETST PETT TVT WAKT WFT",
    ),
    (765, "CHAST"),
    (780, "FJST NZDT PHOT TKT TOT"),
    (825, "CHADT"),
    (840, "LINT"),
];

static ZONES: Compiler<Zone> = Compiler::new(|name| {
    Zone::named(name).ok_or_else(|| {
        failure(format!(
            "{} is not a time zone, such as 'Europe/Paris', 'PST' or '+02:00'",
            quoted(name)
        ))
    })
});

pub(super) fn function() -> Function {
    Function::new("convert_timezone")
        .partial()
        .form(&[Text, Timestamp], TIMESTAMP, |call| {
            let mut to = ZONES.latest();
            call.map(|(target, utc)| to.get(target)?.wall_clock(utc))
        })
        .form(&[Text, Text, Timestamp], TIMESTAMP, |call| {
            let (mut from, mut to) = (ZONES.latest(), ZONES.latest());
            call.map(|(source, target, local)| {
                to.get(target)?
                    .wall_clock(from.get(source)?.instant(local)?)
            })
        })
}

#[derive(Clone, Copy)]
pub(in crate::functions) enum Zone {
    /// Milliseconds east of UTC.
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub(in crate::functions) fn named(name: &str) -> Option<Self> {
        let lists_it = |names: &str| names.split(' ').any(|own| own.eq_ignore_ascii_case(name));
        if let Some((minutes, _)) = ABBREVIATIONS.iter().find(|(_, names)| lists_it(names)) {
            return Some(Self::Fixed(minutes * MINUTE_MILLIS));
        }
        let mut prefixes = ["UTC", "GMT", "UT", ""].into_iter();
        let offset = prefixes.find_map(|prefix| Self::offset(name.strip_prefix(prefix)?));
        offset.or_else(|| name.parse().ok().map(Self::Named))
    }

    /// `Z`, or a sign and `h`, `hh`, `hhmm` or `hh:mm`.
    pub(in crate::functions) fn offset(text: &str) -> Option<Self> {
        let (sign, digits) = match text.split_at_checked(1)? {
            ("Z" | "z", "") => return Some(Self::Fixed(0)),
            ("+", digits) => (1, digits),
            ("-", digits) => (-1, digits),
            _ => return None,
        };
        let (hours, minutes) = match digits.len() {
            1 | 2 => (digits, "0"),
            4 => digits.split_at_checked(2)?,
            5 => digits.split_once(':')?,
            _ => return None,
        };
        let number = |digits: &str, most: u8| {
            digits
                .parse::<u8>()
                .ok()
                .filter(|&number| number <= most)
                .map(i64::from)
        };
        Some(Self::Fixed(
            sign * (number(hours, 18)? * HOUR_MILLIS + number(minutes, 59)? * MINUTE_MILLIS),
        ))
    }

    fn offset_at(self, utc: i64) -> Option<i64> {
        match self {
            Self::Fixed(offset) => Some(offset),
            Self::Named(zone) => Some(millis(zone.offset_from_utc_datetime(&tabulated(utc)?))),
        }
    }

    fn wall_clock(self, utc: i64) -> Result<i64> {
        self.offset_at(utc)
            .and_then(|offset| utc.checked_add(offset))
            .ok_or_else(out_of_range)
    }

    /// A time that a clock change repeats or skips is read with the offset
    /// from before the change, as in Java.
    pub(in crate::functions) fn instant(self, local: i64) -> Result<i64> {
        let offset = match self {
            Self::Fixed(offset) => Some(offset),
            Self::Named(zone) => tabulated(local).and_then(|clock| {
                let offset = zone.offset_from_local_datetime(&clock).earliest();
                offset
                    .map(millis)
                    .or_else(|| self.offset_at(local - DAY_MILLIS))
            }),
        };
        offset
            .and_then(|offset| local.checked_sub(offset))
            .ok_or_else(out_of_range)
    }
}

fn millis(offset: impl Offset) -> i64 {
    i64::from(offset.fix().local_minus_utc()) * 1_000
}

/// The tables of summer time end with 2099. A later moment borrows the rules
/// of a year in which its day falls on the same weekday.
fn tabulated(millis: i64) -> Option<NaiveDateTime> {
    let moment = DateTime::from_timestamp_millis(millis)?.naive_utc();
    if moment.year() < 2100 {
        return Some(moment);
    }
    let mut stand_ins = (2072..2100).filter_map(|year| moment.with_year(year));
    stand_ins.find(|other| other.weekday() == moment.weekday())
}
