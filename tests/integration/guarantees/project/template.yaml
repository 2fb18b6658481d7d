Transform: AWS::Serverless-2016-10-31
Globals:
  Function:
    Runtime: python3.14
    CodeUri: functions/
    Environment:
      Variables:
        RILLET_TABLE: !Ref Table
Resources:
  AgentFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: guarded_app.app
      Timeout: 900
      FunctionUrlConfig: {AuthType: NONE, InvokeMode: RESPONSE_STREAM}
      Events:
        Sweep:
          Type: Schedule
          Properties: {Schedule: rate(1 day), Input: '{"rillet": "sweep"}'}
      Environment:
        Variables:
          AWS_LAMBDA_EXEC_WRAPPER: /opt/python/rillet/runtime/bootstrap
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      TimeToLiveSpecification:
        AttributeName: ttl
        Enabled: true
      AttributeDefinitions:
        - {AttributeName: PK, AttributeType: S}
        - {AttributeName: SK, AttributeType: S}
        - {AttributeName: list_key, AttributeType: S}
        - {AttributeName: list_order, AttributeType: S}
        - {AttributeName: active_key, AttributeType: S}
        - {AttributeName: active_order, AttributeType: S}
      KeySchema:
        - {AttributeName: PK, KeyType: HASH}
        - {AttributeName: SK, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: listed
          KeySchema:
            - {AttributeName: list_key, KeyType: HASH}
            - {AttributeName: list_order, KeyType: RANGE}
          Projection:
            ProjectionType: INCLUDE
            NonKeyAttributes: [summary]
        - IndexName: active
          KeySchema:
            - {AttributeName: active_key, KeyType: HASH}
            - {AttributeName: active_order, KeyType: RANGE}
          Projection:
            ProjectionType: KEYS_ONLY
