//! `cidrsubnet` and `cidrhost`, which give what Terraform's functions of those names give.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use minijinja::{Error, Value};

use super::filters::invalid;

/// The subnet with this `number`, among those whose prefix is `new_bits` longer.
pub(super) fn subnet(range: Value, new_bits: Value, number: Value) -> Result<String, Error> {
    let (range, new_bits, number) = (network(&range)?, whole(&new_bits)?, whole(&number)?);
    let room = range.max_prefix_len() - range.prefix_len();
    let Some(bits) = u8::try_from(new_bits).ok().filter(|bits| *bits <= room) else {
        let message = format!("{range} can be made 0 to {room} bits longer, not {new_bits}");
        return Err(invalid(message));
    };
    let last = largest(bits);
    let Some(index) = u128::try_from(number).ok().filter(|index| *index <= last) else {
        let message = format!("{bits} more bits give the subnets 0 to {last}, not {number}");
        return Err(invalid(message));
    };
    let offset = index.checked_shl((room - bits).into()).unwrap_or(0);
    let length = range.prefix_len() + bits;
    Ok(format!("{}/{length}", address(range, offset)))
}

/// The address with this `number`. A negative one counts from the end.
pub(super) fn host(range: Value, number: Value) -> Result<String, Error> {
    let (range, number) = (network(&range)?, whole(&number)?);
    let last = largest(range.max_prefix_len() - range.prefix_len());
    let offset = match u128::try_from(number) {
        Ok(offset) => Some(offset).filter(|offset| *offset <= last),
        Err(_) => last.checked_sub(number.unsigned_abs() - 1),
    };
    let outside = || invalid(format!("{range} has the hosts 0 to {last}, not {number}"));
    Ok(address(range, offset.ok_or_else(outside)?).to_string())
}

fn network(range: &Value) -> Result<IpNet, Error> {
    let parsed = range.as_str().and_then(|text| text.trim().parse().ok());
    parsed.ok_or_else(|| invalid(format!("`{range}` is not a range such as 10.0.0.0/16")))
}

/// It may be quoted.
fn whole(number: &Value) -> Result<i128, Error> {
    let parsed = number.to_string().trim().parse();
    parsed.map_err(|_| invalid(format!("`{number}` is not a whole number")))
}

/// The largest number that fits in so many bits.
fn largest(bits: u8) -> u128 {
    u128::MAX.checked_shr(128 - u32::from(bits)).unwrap_or(0)
}

/// `offset` fits in the range.
fn address(range: IpNet, offset: u128) -> IpAddr {
    match range.network() {
        IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() | offset as u32).into(),
        IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() | offset).into(),
    }
}
