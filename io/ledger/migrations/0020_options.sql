-- The command's stripeOptions, as a JSON object. Every attempt's request is built with them.
ALTER TABLE chargeonce.operations ADD COLUMN stripe_options text;
