Transform: AWS::Serverless-2016-10-31
Globals:
  Function:
    Runtime: python3.14
    CodeUri: functions/
    Timeout: 150
    Environment:
      Variables:
        RILLET_TABLE: !Ref Table
Resources:
  AgentFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: stack_app.app
      Timeout: 900
      FunctionUrlConfig: {AuthType: NONE, InvokeMode: RESPONSE_STREAM}
      Events:
        Sweep:
          Type: Schedule
          Properties: {Schedule: rate(1 day), Input: '{"rillet": "sweep"}'}
      Environment:
        Variables:
          AWS_LAMBDA_EXEC_WRAPPER: /opt/python/rillet/runtime/bootstrap
          RILLET_TOOL_PREFIX: !Sub ${AWS::StackName}-
          LEGACY_FUNCTION: !Ref Legacy
  Legacy:
    Type: AWS::Serverless::Function
    Properties: {Handler: stack_tools.legacy}
  Record:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-record
      Handler: stack_tools.record
      Layers: [!Ref ToolLayer]
  Lookup:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-lookup
      Handler: stack_tools.lookup
      Layers: [!Ref ToolLayer]
  Notify:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-notify
      Handler: stack_tools.notify
      Layers: [!Ref ToolLayer]
  Refund:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-refund
      Handler: stack_tools.refund
      Layers: [!Ref ToolLayer]
  Misbehave:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-misbehave
      Handler: stack_tools.misbehave
      Layers: [!Ref ToolLayer]
  Hang:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-hang
      Handler: stack_tools.hang
      Layers: [!Ref ToolLayer]
  ToolLayer:
    Type: AWS::Serverless::LayerVersion
    Properties: {ContentUri: layers/tool/}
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
