LOCK chargeonce.payments IN SHARE ROW EXCLUSIVE MODE;
SET LOCAL chargeonce.repair = 'on';
UPDATE chargeonce.ledger SET has_imports = true
