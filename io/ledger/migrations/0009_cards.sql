ALTER TABLE chargeonce.payments
    ADD used_method text,  -- the customer's default, as read for this attempt; else payment_method
    ADD advice      text;  -- the bank's, with a decline
ALTER TABLE chargeonce.history
    ADD used_method text,  -- whichever of the two was sent
    ADD advice      text;
